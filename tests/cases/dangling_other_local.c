// expect: dangling
// subject: scratch
// llvm: 14 15 16 17 18 19 21 22 23
// severity: warning
// why: Another function's array lands where the first was left mapped.
static void prepare(void) {
  int scratch[256] = {1};
#pragma omp target enter data map(to: scratch) // HERE
}

static void use(void) {
  int input[256] = {2};
#pragma omp target data map(to: input[100:8])
  {}
}

int main(void) { prepare(), use(); }
