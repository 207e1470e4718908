// expect: unattached-pointer
// subject: rows[].values
// llvm: 14 15 16 17 18 19 21 22 23
// severity: warning
// why: Each element's pointer is copied as it is, and the kernel writes through one.
#include <stdlib.h>

struct Row { int length; double *values; };

int main(void) {
  struct Row *rows = malloc(3 * sizeof *rows);
  for (int i = 0; i < 3; i++) rows[i] = (struct Row){4, calloc(4, sizeof(double))};
#pragma omp target data map(to: rows[0:3])
#pragma omp target // HERE
  rows[2].values[1] = 1;
}
