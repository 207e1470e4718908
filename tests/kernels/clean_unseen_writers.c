// expect: clean
// llvm: 14 15 16 17 18 19 21 22 23
// may-note: stale-on-host
// why: The C library and the host write to device memory, and a kernel then uses that.
#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <string.h>

int main(void) {
  char text[16];
  double parts[2], sum = 0;
  int *block = omp_target_alloc(16, 0), seed[4] = {1, 2, 3, 4};
  memcpy(block, seed, sizeof seed);
#pragma omp target map(alloc: text, parts) is_device_ptr(block) map(tofrom: sum)
  {
    snprintf(text, sizeof text, "%d", 70 + block[1]);
    int exponent;
    parts[1] = frexp(8, &exponent);
    sum = (text[0] - '0') + (text[1] - '0') + parts[1] + block[3];
  }
  omp_target_free(block, 0);
  return sum != 13.5;
}
