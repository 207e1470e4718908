// expect: stale-on-host
// subject: events
// llvm: 14 15 16 17 18 19 21 22 23
// why: Only the device counts, and the host reads its own copy.
#include <stdlib.h>

#pragma omp declare target
long events;
__attribute__((noinline)) void count(void) { events++; }
#pragma omp end declare target

int main(void) {
  for (int step = 0; step < 3; step++) {
#pragma omp target // HERE
    count();
  }
  return events != 3;
}
