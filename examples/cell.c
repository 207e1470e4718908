// Maps two members of a struct. It runs on an x86 host, and a GPU can fault on it.
#include <stdio.h>

struct Cell {
  double origin[2];
  int steps;
  _Alignas(32) double flux[4];
};

static void advance(struct Cell *cell) {
#pragma omp target
  cell->flux[cell->steps++ % 4] += 0.5;
}

int main(void) {
  struct Cell c = {0};
  for (int step = 0; step < 8; step++) {
#pragma omp target data map(tofrom: c.steps, c.flux)
    advance(&c);
  }
  printf("%d steps\n", c.steps);
}
