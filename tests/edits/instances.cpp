#include <cstdio>
template <class T, int N, bool Writes> T sweep(T *u, T *table) {
  T first;
#pragma omp target map(tofrom: u[0:N], table[0:N]) map(from: first)
  {
    first = u[0] + table[0];
    if (Writes) u[1] = 5;
  }
  return first + u[1];
}
int main() {
  static float a[64] = {1}, b[64] = {2};
  static double c[128] = {3}, d[128] = {4};
  printf("%g %g\n", sweep<float, 64, false>(a, b), sweep<double, 128, true>(c, d));
}
=====
#pragma omp target map(tofrom: u[0:N]) map(to: table[0:N]) map(from: first)
