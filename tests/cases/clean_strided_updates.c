// expect: clean
// subject: -
// llvm: 14 15 16 17 18 19 21 22 23
// why: Each section ends on the last element.
#include <stdlib.h>

int main(void) {
  double line[8] = {0}, grid[4][6] = {0};
#pragma omp target data map(to: line, grid)
  {
#pragma omp target update to(line[1:4:2])
#pragma omp target update to(grid[1:2:2][2:2:3])
#pragma omp target update to(grid[0:4][5:1])
  }
}
