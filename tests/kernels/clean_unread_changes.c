// expect: clean
// llvm: 14 15 16 17 18 19 21 22 23
// why: The host changes what the kernel does not read, and scratch is read again.
#include <stdlib.h>

#pragma omp declare target
int settings[2] = {1, 1}, scratch[4];
#pragma omp end declare target

struct Job { int *never_followed; int input[2]; };

int main(void) {
  struct Job job = {malloc(4), {1, 2}};
  int found = 0;
#pragma omp target data map(to: job)
  {
    settings[1] = job.input[1] = 5;
#pragma omp target map(to: job)
    scratch[0] = settings[0] + job.input[0];
#pragma omp target map(from: found)
    found = scratch[0];
  }
  return found != 2;
}
