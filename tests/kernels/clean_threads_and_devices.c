// expect: clean
// llvm: 14 15 16 17 18 19 21 22 23
// builds: 15 16 17 18 19 21 22 23
// why: Host threads launch the same kernels on several devices at once.
#include <omp.h>
#include <stdlib.h>

int main(void) {
  int wrong = 0;
#pragma omp parallel for num_threads(4) reduction(+: wrong)
  for (int turn = 0; turn < 200; turn++) {
    int n = 50 + turn, *values = calloc(n, sizeof *values), device = turn % omp_get_num_devices();
#pragma omp target teams distribute parallel for map(values[0:n]) device(device) num_teams(2)
    for (int i = 0; i < n; i++) values[i] += i;
    wrong += values[n - 1] != n - 1;
    free(values);
  }
  return wrong;
}
