// expect: address-mixup
// subject: block
// llvm: 14 15 16 17 18 19 21 22 23
// severity: error
// says: another device's address
// help: on the device that has the memory
// edit: device(1) => device(0)
// why: The block is on device 0.
#include <omp.h>

int main(void) {
  int *block = omp_target_alloc(16, 0);
#pragma omp target is_device_ptr(block) device(1) // HERE
  block[0] = 1;
  omp_target_free(block, 0);
}
