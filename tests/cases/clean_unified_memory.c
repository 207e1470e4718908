// expect: clean
// subject: -
// llvm: 14 15 16 17 18 19 21 22 23
// why: Under unified shared memory nothing is placed, so nothing is misplaced, stale or unattached.
#include <stdlib.h>
#pragma omp requires unified_shared_memory

struct Cell { double *data, origin; int steps; _Alignas(32) double flux[4]; };

int main(void) {
  struct Cell c = {calloc(4, sizeof(double))};
  double *data = c.data;
#pragma omp target data map(to: c.steps, c.flux)
  {
    c.steps = 2;
#pragma omp target map(to: c.steps, c.flux)
    data[0] = c.steps;
  }
  return data[0] != 2;
}
