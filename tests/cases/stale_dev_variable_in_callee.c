// expect: stale-on-device
// subject: gain
// llvm: 14 15 16 17 18 19 21 22 23
// severity: warning
// says: never sent
// why: Only a function that the kernel calls uses the variable, so no clause names it. Optimised, that function has no symbol.
#include <stdlib.h>

#pragma omp declare target
double gain = 1;
__attribute__((noinline)) double amplified(double x) { return gain * x; }
#pragma omp end declare target

int main(void) {
  double out;
  gain = 3;
#pragma omp target map(from: out) // HERE
  out = amplified(2);
  return out != 6;
}
