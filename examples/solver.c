// A Jacobi solver whose grids stay on the device. It is right, but copies more than it needs.
#include <stdio.h>
#include <stdlib.h>

enum { N = 4096, SWEEPS = 200 };

static void sweep(const double *from, double *to) {
#pragma omp target teams distribute parallel for map(to: from[0:N])
  for (int i = 1; i < N - 1; i++) to[i] = (from[i - 1] + from[i + 1]) / 2;
}

int main(void) {
  double *u = calloc(N, sizeof *u), *v = calloc(N, sizeof *v), weights[N] = {1};
  u[0] = v[0] = 100;
#pragma omp target data map(tofrom: u[0:N]) map(to: v[0:N])
  for (int step = 0; step < SWEEPS; step += 2) {
    sweep(u, v);
    sweep(v, u);
#pragma omp target update from(u[0:N]) if(step % 50 == 0)
  }
  double sum = 0;
#pragma omp target teams distribute parallel for reduction(+: sum) map(u[0:N], weights)
  for (int i = 0; i < N; i++) sum += weights[i] * u[i];
  printf("%g\n", sum);
}
