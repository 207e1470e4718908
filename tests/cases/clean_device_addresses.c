// expect: clean
// llvm: 14 15 16 17 18 19 21 22 23
// why: Each address is on the side that it is said to be on, and a host address is only compared.
#include <omp.h>

int main(void) {
  int storage[4] = {0}, *cells = storage, *original = storage, differs = 0;
  int host = omp_get_initial_device(), *block = omp_target_alloc(16, 0);
  long number = (long)storage;
#pragma omp target data map(tofrom: cells[0:4]) use_device_ptr(cells)
  {
    omp_target_memcpy(block, cells, 16, 0, 0, 0, 0);
#pragma omp target is_device_ptr(cells, block) firstprivate(number) map(from: differs)
    differs = cells[0] = block[1] + ((long)cells != number);
  }
  omp_target_memcpy(original + 1, block, 4, 0, 0, host, 0);
  omp_target_free(block, 0);
  return storage[0] != 1 || !differs;
}
