// The kernel's loop runs one element too far. On the host plugin, nothing seems wrong.
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  int n = 101;
  double *ramp = calloc(n, sizeof *ramp);
#pragma omp target teams distribute parallel for map(from: ramp[0:n])
  for (int i = 0; i <= n; i++) ramp[i] = i;
  printf("%g\n", ramp[n - 1]);
}
