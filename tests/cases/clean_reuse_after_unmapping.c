// expect: clean
// subject: -
// llvm: 14 15 16 17 18 19 21 22 23
// why: Blocks are resized, freed and reused, but only while unmapped.
#include <stdlib.h>

static int twice(int value) {
  int local[4] = {value};
#pragma omp target enter data map(to: local)
#pragma omp target
  local[0] *= 2;
#pragma omp target exit data map(from: local)
  return local[0];
}

int main(void) {
  int *v = NULL;
  for (int n = 4; n < 400; n *= 2) {
    v = realloc(v, n * sizeof *v);
#pragma omp target map(from: v[0:n])
    for (int i = 0; i < n; i++) v[i] = i;
  }
#pragma omp target enter data map(to: v[0:8])
#pragma omp target exit data map(delete: v[0:8])
  free(v);
  return twice(1) + twice(2) != 6;
}
