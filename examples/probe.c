// Each step prints a value that is still on the device.
#include <stdio.h>

int main(void) {
  static double heat[64];
#pragma omp target data map(tofrom: heat)
  for (int step = 0; step < 3; step++) {
#pragma omp target teams distribute parallel for
    for (int i = 0; i < 64; i++) heat[i] += i;
    printf("step %d: %g\n", step, heat[5]);
  }
}
