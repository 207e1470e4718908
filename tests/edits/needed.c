// Each copy here moves bytes that have been moved before, and each is needed.
#include <stdio.h>
int main(void) {
  double saved[64] = {1}, bins[32] = {0}, same[64] = {0}, sum = 0;
#pragma omp target enter data map(to: saved)
#pragma omp target map(from: sum)
  sum = saved[0];
  saved[0] = 9;
#pragma omp target exit data map(from: saved)
  for (int step = 0; step < 3; step++) {
#pragma omp target teams distribute parallel for reduction(+: sum, bins)
    for (int i = 0; i < 32; i++) sum += i, bins[i] += step;
  }
#pragma omp target map(tofrom: same)
  for (int i = 0; i < 64; i++) same[i] *= 2;
  printf("%g %g %g\n", saved[0], sum, bins[3]);
}
=====
