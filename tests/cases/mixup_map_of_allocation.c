// expect: address-mixup
// subject: block
// llvm: 14 15 16 17 18 19 21 22 23
// severity: error
// says: is a device address
// help: is_device_ptr
// edit: map(tofrom: block[0:4]) => is_device_ptr(block)
// why: The runtime copies from the device address as if it were the host's.
#include <omp.h>

int main(void) {
  int *block = omp_target_alloc(16, 0);
#pragma omp target map(tofrom: block[0:4]) // HERE
  block[0] = 1;
  omp_target_free(block, 0);
}
