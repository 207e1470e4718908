// expect: out-of-bounds
// subject: cells
// llvm: 22 23
// severity: error
// why: Every third of 12 elements is 4 of them, not 12. Before 22, clang ignores this stride.
#include <stdlib.h>

int main(void) {
  double *cells = calloc(12, 8);
#pragma omp target data map(to: cells[0:12])
  {
#pragma omp target update to(cells[0:12:3]) // HERE
  }
}
