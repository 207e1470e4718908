// expect: misaligned
// subject: cell->flux
// llvm: 14 15 16 17 18 19 21 22 23
// gpu: yes
// fix: yes
// why: The struct is reached through a parameter, in a function that optimisation inlines.
#include <stdint.h>

typedef float float8 __attribute__((vector_size(32)));
struct Cell { double origin[2]; int steps; float8 flux; };

static int visit(struct Cell *cell) {
  uintptr_t at = 0;
#pragma omp target map(tofrom: cell->steps, cell->flux) map(from: at) // HERE
  at = (uintptr_t)&cell->flux;
  return at % 32 != 0;
}

int main(void) {
  struct Cell cell = {0};
  return visit(&cell);
}
