// expect: clean
// subject: -
// llvm: 14 15 16 17 18 19 21 22 23
// why: The pointer is as misaligned on the host as on the device, which is not the mapping's doing.
#include <stdlib.h>

int main(void) {
  char *arena = calloc(64, 1), seen = 1;
  double *values = (double *)(arena + 3);
#pragma omp target data map(to: arena[1:63])
#pragma omp target map(from: seen)
  seen = *(char *)values;
  free(arena);
  return seen;
}
