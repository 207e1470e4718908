// expect: dangling
// subject: work
// llvm: 14 15 16 17 18 19 21 22 23
// severity: error
// says: after it was freed
// help: free it only after
// edit: omp_target_free(work, 0); =>  | // ACCESS => \nomp_target_free(work, 0);
// why: The block is freed before its last kernel.
#include <omp.h>

int main(void) {
  int *work = omp_target_alloc(64, 0); // HERE
  omp_target_free(work, 0);
#pragma omp target is_device_ptr(work)
  work[3] = 1; // ACCESS
}
