// expect: stale-on-device
// subject: field
// llvm: 14 15 16 17 18 19 21 22 23
// severity: warning
// fix: yes
// why: The changed bytes lie 64 MiB into the array.
#include <stdlib.h>

int main(void) {
  long n = 8 << 20;
  double *field = calloc(n, 8), seen;
#pragma omp target data map(to: field[0:n])
  {
    field[n - 1] = 5;
#pragma omp target map(to: field[0:n]) map(from: seen) // HERE
    seen = field[n - 1];
  }
  return seen != 5;
}
