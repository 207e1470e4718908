// expect: dangling
// subject: pool
// llvm: 14 15 16 17 18 19 21 22 23
// why: The array is freed first and unmapped afterwards.
#include <stdlib.h>

int main(void) {
  double *pool = calloc(512, 8);
#pragma omp target enter data map(to: pool[0:512]) // HERE
#pragma omp target
  pool[0] = 0;
  free(pool);
#pragma omp target exit data map(release: pool[0:512])
}
