// expect: misaligned
// subject: grid->values
// llvm: 14 15 16 17 18 19 21 22 23
// gpu: yes
// fix: yes
// why: A section with variable bounds starts inside an aligned member array, in a parallel region.
#include <stdint.h>

struct Grid { _Alignas(64) double values[64]; int size; };

int main(int argc, char **argv) {
  struct Grid storage = {0}, *grid = &storage;
  int first = 2 + argc, count = 40;
  uintptr_t at = 0;
#pragma omp parallel num_threads(1)
#pragma omp target map(tofrom: grid->values[first:count]) map(from: at) // HERE
  at = (uintptr_t)&grid->values[8];
  return at % 64 != 0;
}
