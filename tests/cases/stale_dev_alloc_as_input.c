// expect: stale-on-device
// subject: input
// llvm: 14 15 16 17 18 19 21 22 23
// severity: note
// why: The input is mapped alloc, so the kernel reads garbage.
int main(void) {
  int input[4] = {1, 2, 3, 4}, seen = 0;
#pragma omp target map(alloc: input) map(from: seen) // HERE
  seen = input[3] == 4;
  return !seen;
}
