// expect: not-present
// subject: s.b
// llvm: 14 15 16 17 18 19 21 22 23
// severity: error
// why: The struct was mapped on another device.
int main(void) {
  struct { int a, b, c; } s = {0};
#pragma omp target enter data map(to: s) device(1)
#pragma omp target update from(present: s.b) device(0) // HERE
}
