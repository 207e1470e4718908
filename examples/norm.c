// Every iteration adds to one sum, and no clause says so.
#include <stdio.h>

int main(void) {
  double x[1000], norm = 0;
  for (int i = 0; i < 1000; i++) x[i] = 2;
#pragma omp target teams distribute parallel for map(to: x) map(tofrom: norm)
  for (int i = 0; i < 1000; i++) norm += x[i] * x[i];
  printf("%g\n", norm);
}
