// expect: address-mixup
// subject: omp_target_memcpy
// llvm: 14 15 16 17 18 19 21 22 23
// severity: error
// says: the host's own `cells`
// help: use_device_ptr
// edit: map(tofrom: cells[0:4]) => map(tofrom: cells[0:4]) use_device_ptr(cells)
// why: A mapped array is not at its host address on the device.
#include <omp.h>

int main(void) {
  int storage[4] = {0}, *cells = storage, ones[4] = {1, 1, 1, 1};
#pragma omp target data map(tofrom: cells[0:4])
  omp_target_memcpy(cells, ones, 16, 0, 0, 0, omp_get_initial_device()); // HERE
  return storage[3] != 1;
}
