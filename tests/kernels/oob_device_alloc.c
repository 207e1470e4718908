// expect: out-of-bounds
// subject: scratch
// llvm: 14 15 16 17 18 19 21 22 23
// severity: error
// says: outside the device block of `scratch`
// help: or the block is too short
// edit: (10, => (10 * sizeof(long),
// why: omp_target_alloc takes bytes.
#include <omp.h>

int main(void) {
  long *scratch = omp_target_alloc(10, 0); // HERE
#pragma omp target is_device_ptr(scratch)
  for (int i = 0; i < 10; i++) scratch[i] = i; // ACCESS
  omp_target_free(scratch, 0);
}
