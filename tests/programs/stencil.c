// A Jacobi solver: 256 by 256 points stay on the device for 6,000 sweeps, with a copy back every 100.
#include <stdio.h>
#include <stdlib.h>

enum { N = 256, SWEEPS = 6000 };

static double sweep(const double *from, double *to) {
  double change = 0;
#pragma omp target map(tofrom: change)
  for (int i = 1; i < N - 1; i++)
    for (int j = 1; j < N - 1; j++) {
      double *point = &to[i * N + j], old = from[i * N + j];
      *point = (from[(i - 1) * N + j] + from[(i + 1) * N + j] + from[i * N + j - 1] + from[i * N + j + 1]) / 4;
      change += (*point - old) * (*point - old);
    }
  return change;
}

int main(void) {
  double *u = malloc(N * N * sizeof *u), *v = malloc(N * N * sizeof *v), change = 0;
  for (int point = 0; point < N * N; point++) u[point] = v[point] = point < N ? 2 : 1;
#pragma omp target data map(tofrom: u[0:N * N], v[0:N * N])
  for (int step = 0; step < SWEEPS; step += 2) {
    change = sweep(u, v) + sweep(v, u);
#pragma omp target update from(u[0:N * N]) if(step % 100 == 0)
  }
  printf("%g %g\n", change, u[N * N / 2 + N / 2]);
}
