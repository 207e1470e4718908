// A host-plugin device as the discrete GPU that it stands for. -DSHARED=1 requires unified shared memory.
#include "expect.h"
#include <omp.h>

#if SHARED
#pragma omp requires unified_shared_memory
#endif
#define ORDINARY(begin, size) EXPECT(begin, size, 0, SHARED, SHARED ? "pageable" : "ordinary")

int main(void) {
  int a = 0, *b, *managed, *combined;
  char *range = pages(1), *own = omp_target_alloc(64, 0), *host = llvm_omp_target_alloc_host(64, 0);
  MUST(cudaMallocHost(&b, 1000) || cudaMallocManaged(&managed, 64, 1) || cudaHostAlloc(&combined, 64, 3));
  MUST(cudaHostRegister(range, 4096, 0));
  ORDINARY(&a, sizeof a);
  EXPECT(b, 5 * sizeof *b, 0, 1, "pinned");
  EXPECT(combined, 64, 1, 1, "pinned");
  EXPECT(managed, 64, 0, 1, "managed");
  EXPECT(range, 4096, 0, 1, "registered");
  EXPECT(host, 64, 1, 1, "pinned");
  EXPECT(llvm_omp_target_alloc_shared(64, 0), 64, 0, 1, "managed");
  EXPECT(own, 64, 0, 1, "own-memory");
  EXPECT(own, 64, 1, 0, "other-device");
  EXPECT(&a, sizeof a, omp_get_initial_device(), 1, "host");
  EXPECT(&a, sizeof a, 99, 0, "no-such-device");
  ORDINARY(omp_target_alloc(64, omp_get_initial_device()), 64);

  int *copy = b, *heap = calloc(16, sizeof *heap);
#pragma omp target data map(to: heap[0:16])
  {
    ORDINARY(heap, 64);
#pragma omp target data use_device_ptr(heap)
    copy = heap;
    EXPECT(SHARED ? heap : copy, 64, 0, 1, SHARED ? "pageable" : "own-memory");
  }
  ORDINARY(SHARED ? heap : copy, 64);

  MUST(cudaFreeHost(b) || cudaFree(managed) || cudaHostUnregister(range));
  omp_target_free(own, 0);
  ORDINARY(b, 4);
  ORDINARY(managed, 4);
  ORDINARY(range, 4);
  ORDINARY(own, 4);
  MUST(cudaDeviceReset());
  ORDINARY(combined, 4);
#pragma omp target map(a)
  a++;
}
