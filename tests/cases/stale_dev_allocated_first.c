// expect: stale-on-device
// subject: input
// llvm: 14 15 16 17 18 19 21 22 23
// severity: warning
// why: The array was allocated without a copy, so the later map(to:) finds it present.
#include <stdlib.h>

int main(void) {
  double *input = calloc(100000, sizeof *input), seen = 1;
#pragma omp target enter data map(alloc: input[0:100000])
#pragma omp target enter data map(to: input[0:100000]) // HERE
#pragma omp target map(from: seen)
  seen = input[99999];
#pragma omp target exit data map(delete: input[0:100000])
  return seen != 0;
}
