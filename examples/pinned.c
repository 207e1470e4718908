// Nothing is mapped: `a` is out of a kernel's reach, and `b[:5]` is within it.
#include <omp.h>
#include <stdio.h>

// Weak, because no runtime before LLVM 22 defines it.
#pragma weak omp_target_is_accessible

int cudaMallocHost(void **block, size_t size);

int main(void) {
  int a, *b, device = omp_get_default_device();
  if (cudaMallocHost((void **)&b, 1000) != 0) return 1;
  if (!omp_target_is_accessible) return puts("this runtime has no omp_target_is_accessible") < 0;

  printf("&a    is accessible: %d\n", omp_target_is_accessible(&a, sizeof a, device));
  printf("b[:5] is accessible: %d\n", omp_target_is_accessible(b, 5 * sizeof *b, device));

#pragma omp target is_device_ptr(b)
  b[0] = 1;
}
