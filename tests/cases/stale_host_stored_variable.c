// expect: stale-on-host
// subject: failed
// llvm: 14 15 16 17 18 19 21 22 23
// why: A device routine raises a flag, and the host tests its own copy.
#include <stdlib.h>

#pragma omp declare target
int failed;
__attribute__((noinline)) void check(double x) { if (x < 0) failed = 1; }
#pragma omp end declare target

int main(int argc, char **argv) {
#pragma omp target // HERE
  check(-argc);
  return !failed;
}
