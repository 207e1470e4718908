// EXPECT asks omp_target_is_accessible, and prints its line, the answer, and the reason that the
// trace should give. The test compares those with the trace.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

// Weak, because no runtime before LLVM 22 defines it.
__attribute__((weak)) int omp_target_is_accessible(const void *, size_t, int);

#define EXPECT(begin, size, device, answer, reason)                                                \
  (printf("%d %d %d %s\n", __LINE__, omp_target_is_accessible(begin, size, device), answer, reason), \
   fflush(stdout))

#define MUST(call) ((call) ? fprintf(stderr, "line %d failed\n", __LINE__), abort() : (void)0)
#define MUST_FAIL(call) MUST(!(call))

// A device attribute, as the test gave it to the stand-in driver.
static inline int attribute(const char *name, int otherwise) {
  return getenv(name) ? atoi(getenv(name)) : otherwise;
}

static inline char *pages(int count) {
  return mmap(NULL, count * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

int cudaMallocHost(void *, size_t), cudaHostAlloc(void *, size_t, unsigned), cudaFreeHost(void *);
int cudaMallocManaged(void *, size_t, unsigned), cudaMalloc(void *, size_t), cudaFree(void *);
int cudaMallocAsync(void *, size_t, void *), cudaDeviceReset(void);
int cudaHostRegister(void *, size_t, unsigned), cudaHostUnregister(void *);
void *llvm_omp_target_alloc_host(size_t, int), *llvm_omp_target_alloc_shared(size_t, int);
