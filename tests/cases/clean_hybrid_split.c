// expect: clean
// subject: -
// llvm: 14 15 16 17 18 19 21 22 23
// may-note: unattached-pointer
// why: One thread offloads its half while another writes the host's half, which the kernel never touches.
#include <stdlib.h>

struct Work { int n; double *on_device, *on_host; };

int main(void) {
  struct Work w = {256, calloc(256, 8), calloc(256, 8)};
  _Atomic int finished = 0;
#pragma omp parallel sections num_threads(2)
  {
#pragma omp section
    {
      for (int step = 0; step < 10; step++)
#pragma omp target map(to: w) map(tofrom: w.on_device[0:256])
        for (int i = 0; i < 4000 * w.n; i++) w.on_device[i % 256] += 1;
      finished = 1;
    }
#pragma omp section
    for (long i = 0; i < 1000000000 && !finished; i++) ((volatile double *)w.on_host)[i % 256] += 1;
  }
  return w.on_device[0] != 40000;
}
