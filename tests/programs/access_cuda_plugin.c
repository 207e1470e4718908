// The real CUDA plugin on three GPUs, of which the first cannot run this program's code.
#include "expect.h"
#include <omp.h>

void llvm_omp_target_free_host(void *, int);

int main(void) {
  int local = 0;
  char *pinned, *first_gpu, *own = omp_target_alloc(64, 0), *host = llvm_omp_target_alloc_host(64, 0);
  MUST(omp_get_num_devices() != 2);
  MUST(cudaMallocHost(&pinned, 1000) || cudaMalloc(&first_gpu, 64));
  EXPECT(&local, sizeof local, 0, 0, "ordinary");
  EXPECT(pinned, 20, 1, 1, "pinned");
  EXPECT(first_gpu, 64, 0, 0, "other-device");
  EXPECT(own, 64, 0, 1, "own-memory");
  EXPECT(own, 64, 1, 0, "other-device");
  EXPECT(host, 64, 0, 1, "pinned");
  EXPECT(llvm_omp_target_alloc_shared(64, 1), 64, 0, 1, "managed");
  EXPECT(&local, sizeof local, 2, 1, "host");
  omp_target_free(own, 0);
  EXPECT(own, 64, 0, 0, "freed");
  llvm_omp_target_free_host(host, 0);
  EXPECT(host, 64, 0, 0, "ordinary");

  // The runtime hands the freed block out again, and the driver never hears of it.
  char data[64] = {0};
#pragma omp target data map(to: data)
  EXPECT(omp_get_mapped_ptr(data, 0), 64, 0, 1, "own-memory");
#pragma omp target map(local)
  local++;
}
