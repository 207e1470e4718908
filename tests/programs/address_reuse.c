// Threads pass the same addresses between pinned memory and the heap as fast as they can.
#include "expect.h"
#include <malloc.h>
#include <pthread.h>

static void *churn(void *unused) {
  long wrong = 0;
  for (int round = 0; round < 5000; round++) {
    void *block;
    MUST(cudaMallocHost(&block, 2048));
    wrong += omp_target_is_accessible(block, 2048, 0) != 1;
    MUST(cudaFreeHost(block) || posix_memalign(&block, 256, 2048));
    wrong += omp_target_is_accessible(block, 2048, 0) != 0;
    free(block);
  }
  return (void *)wrong;
}

int main(void) {
  pthread_t threads[8];
  long wrong = 0, of_thread;
  mallopt(M_ARENA_MAX, 1);
  MUST(cudaFree(NULL));
  for (int index = 0; index < 8; index++) pthread_create(&threads[index], NULL, churn, NULL);
  for (int index = 0; index < 8; index++) pthread_join(threads[index], (void **)&of_thread), wrong += of_thread;
  printf("%ld wrong\n", wrong);
}
