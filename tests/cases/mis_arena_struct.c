// expect: misaligned
// subject: records
// llvm: 14 15 16 17 18 19 21 22 23
// gpu: yes
// fix: yes
// why: A typed section lies inside a byte buffer that an earlier directive mapped from an odd offset.
#include <complex.h>
#include <stdint.h>
#include <stdlib.h>

int main(void) {
  unsigned char *message = calloc(256, 1);
  float complex *records = (float complex *)(message + 16);
  uintptr_t at = 0;
#pragma omp target enter data map(to: message[2:254]) // HERE
#pragma omp target map(to: records[0:4]) map(from: at)
  at = (uintptr_t)records;
#pragma omp target exit data map(release: message[2:254])
  return at % 4 != 0;
}
