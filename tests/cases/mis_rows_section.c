// expect: misaligned
// subject: matrix
// llvm: 14 15 16 17 18 19 21 22 23
// gpu: yes
// fix: yes
// why: The section starts at a row that is not on the array's declared alignment.
#include <stdint.h>

_Alignas(64) double matrix[16][3];

int main(void) {
  uintptr_t at = 0;
#pragma omp target map(tofrom: matrix[1:15]) map(from: at) // HERE
  at = (uintptr_t)&matrix[8][0];
  return at % 64 != 0;
}
