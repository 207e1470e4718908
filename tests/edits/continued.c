#include <stdio.h>
#include <stdlib.h>
#define N 512
struct Field { int n; double *old, *next; };
int main(void) {
  double *x = calloc(N, 8), *y = calloc(N, 8), *z = calloc(N, 8), weights[N] = {2}, out[N];
  struct Field f = {N, x, z};
  x[0] = y[0] = 3;
	#  pragma omp target teams distribute parallel for /* map(x) */ \
		map(tofrom:x[0:N],y[:N], /* the result: */ \
		           z[0:N]) // all three
  for (int i = 0; i < N; i++) z[i] = x[i] * y[i];
#pragma omp target // implicit
  for (int i = 0; i < N; i++) out[i] = weights[i];
  printf("%g %g\n", z[0], out[0]);
#pragma omp target map(f.old[0:f.n], f.next[0:f.n])
  for (int i = 0; i < N; i++) f.next[i] = f.old[i] + 1;
  printf("%g\n", z[0]);
}
=====
		map(to:x[0:N],y[:N]) /* the result: */ \
		           map(from: z[0:N]) // all three
#pragma omp target map(to: weights) map(from: out) // implicit
#pragma omp target map(to: f.old[0:f.n]) map(from: f.next[0:f.n])
