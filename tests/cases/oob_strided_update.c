// expect: out-of-bounds
// subject: grid
// llvm: 14 15 16 17 18 19 21 22 23
// severity: error
// why: Every second of 4 rows is 2 of them, not 3.
#include <stdlib.h>

int main(void) {
  double grid[4][6] = {0};
#pragma omp target data map(to: grid)
  {
#pragma omp target update to(grid[0:3:2][0:2]) // HERE
  }
}
