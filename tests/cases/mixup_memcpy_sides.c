// expect: address-mixup
// subject: omp_target_memcpy
// llvm: 14 15 16 17 18 19 21 22 23
// severity: error
// says: is said to be on the host
// help: its own device's number
// edit: host, 0); => 0, host);
// why: The device numbers are swapped.
#include <omp.h>

int main(void) {
  int values[4] = {0}, host = omp_get_initial_device(), *block = omp_target_alloc(16, 0);
  omp_target_memcpy(block, values, 16, 0, 0, host, 0); // HERE
  omp_target_free(block, 0);
}
