// expect: clean
// subject: -
// llvm: 14 15 16 17 18 19 21 22 23
// may-note: unattached-pointer
// why: A thread of the program's own writes the host's half while each kernel runs.
#include <stdlib.h>
#include <pthread.h>

struct Work { double *on_device, *on_host; };
static _Atomic int finished;

static void *work_on_host(void *half) {
  for (long i = 0; !finished; i++) ((volatile double *)half)[i % 256] += 1;
  return NULL;
}

int main(void) {
  struct Work w = {calloc(256, 8), calloc(256, 8)};
  pthread_t thread;
  pthread_create(&thread, NULL, work_on_host, w.on_host);
  for (int step = 0; step < 10; step++) {
#pragma omp target map(to: w) map(tofrom: w.on_device[0:256])
    for (int i = 0; i < 1000000; i++) w.on_device[i % 256] += 1;
  }
  finished = 1;
  return pthread_join(thread, NULL);
}
