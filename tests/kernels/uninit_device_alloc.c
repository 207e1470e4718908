// expect: uninitialized-read
// subject: counts
// llvm: 14 15 16 17 18 19 21 22 23
// severity: warning
// says: `counts`
// help: set it first
// edit: counts[0] += 2 => counts[0] = 2
// why: omp_target_alloc gives no zeros.
#include <omp.h>

int main(void) {
  int *counts = omp_target_alloc(16, 0); // HERE
#pragma omp target is_device_ptr(counts)
  counts[0] += 2; // ACCESS
  omp_target_free(counts, 0);
}
