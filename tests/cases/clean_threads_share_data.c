// expect: clean
// subject: -
// llvm: 14 15 16 17 18 19 21 22 23
// builds: 17 18 19 21 22 23
// why: Threads map the same input and their own outputs at the same time, which crashes older runtimes by itself.
#include <pthread.h>

static int table[256], results[4][256];

static void *work(void *argument) {
  int *result = argument;
  long wrong = 0;
  for (int round = 0; round < 300; round++) {
#pragma omp target map(alloc: table) map(from: result[0:256])
    for (int i = 0; i < 256; i++) result[i] = round;
    wrong += result[255] != round;
  }
  return (void *)wrong;
}

int main(void) {
  pthread_t threads[4];
  void *wrong = 0;
#pragma omp target
  {}
  for (int i = 0; i < 4; i++) pthread_create(&threads[i], 0, work, results[i]);
  for (int i = 0; i < 4 && !wrong; i++) pthread_join(threads[i], &wrong);
  return wrong != 0;
}
