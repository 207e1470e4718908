// expect: clean
// subject: -
// llvm: 14 15 16 17 18 19 21 22 23
// why: Each variable is updated in time, is only stored to, or is not used by the kernel that runs.
#include <stdlib.h>

#pragma omp declare target
double gain = 1, later = 1, last = 0;
const char *title = "run";
double *samples;
long events;
__attribute__((noinline)) double amplified(double x) {
  events++;
  last = 0;
  return gain * x + samples[0] + (title[0] == 'x');
}
#pragma omp end declare target

int main(void) {
  double out, more;
  samples = calloc(4, 8);
  gain = 3, later = 5, last = 7;
#pragma omp target enter data map(to: samples[0:4])
#pragma omp target update to(gain)
#pragma omp target map(from: out)
  out = amplified(2);
#pragma omp target update to(later) from(events, last)
#pragma omp target map(from: more)
  more = later;
#pragma omp target exit data map(release: samples[0:4])
  return out != 6 || more != 5 || events != 1;
}
