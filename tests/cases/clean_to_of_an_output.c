// expect: clean
// subject: -
// llvm: 14 15 16 17 18 19 21 22 23
// why: The kernel only writes the present array that its clause calls an input.
#include <stdlib.h>

int main(void) {
  double *out = calloc(64, 8);
#pragma omp target enter data map(alloc: out[0:64])
#pragma omp target map(to: out[0:64])
  for (int i = 0; i < 64; i++) out[i] = i;
#pragma omp target exit data map(from: out[0:64])
  return out[63] != 63;
}
