// expect: address-mixup
// subject: list.items
// llvm: 14 15 16 17 18 19 21 22 23
// severity: error
// says: on device 1, the kernel writes
// help: on the device that has the memory
// edit: device(1) => device(0)
// why: A struct carries another device's address.
#include <omp.h>

int main(void) {
  struct { int *items; } list = {omp_target_alloc(64, 0)};
#pragma omp target map(to: list) device(1) // HERE
  list.items[0] = 1; // ACCESS
  omp_target_free(list.items, 0);
}
