// expect: stale-on-device
// subject: table
// llvm: 14 15 16 17 18 19 21 22 23
// why: The table is allocated, read by a kernel, and left mapped.
#include <stdlib.h>

int main(void) {
  double *table = calloc(32, 8), seen;
  table[3] = 4;
#pragma omp target enter data map(alloc: table[0:32]) // HERE
#pragma omp target map(from: seen)
  seen = table[3] > 0;
  return seen != 1;
}
