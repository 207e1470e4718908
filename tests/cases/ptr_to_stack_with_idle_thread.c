// expect: unattached-pointer
// subject: job.result
// llvm: 14 15 16 17 18 19 21 22 23
// severity: warning
// why: A thread that only waits, as those of MPI do, cannot have made the change.
#include <stdlib.h>
#include <pthread.h>
#include <unistd.h>

static void *wait_forever(void *unused) { pause(); return unused; }

struct Job { double *result; };

int main(void) {
  pthread_t helper;
  pthread_create(&helper, NULL, wait_forever, NULL);
  usleep(200000);
  double answer = 0;
  struct Job job = {&answer};
#pragma omp target teams distribute parallel for map(to: job) // HERE
  for (int i = 0; i < 64; i++)
    if (i == 0) *job.result = 1;
}
