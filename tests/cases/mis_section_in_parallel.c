// expect: misaligned
// subject: field
// llvm: 14 15 16 17 18 19 21 22 23
// gpu: yes
// fix: yes
// why: The aligned array is known in the parallel region only through a parameter that lacks its alignment.
#include <stdint.h>

int main(void) {
  _Alignas(32) float field[64] = {0};
  uintptr_t at = 0;
#pragma omp parallel num_threads(1)
#pragma omp target map(tofrom: field[1:62]) map(from: at) // HERE
  at = (uintptr_t)&field[8];
  return at % 32 != 0;
}
