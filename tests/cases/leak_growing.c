// expect: leak
// subject: buffer
// llvm: 14 15 16 17 18 19 21 22 23
// severity: warning
// why: Every step maps a new buffer and none is unmapped.
#include <stdlib.h>

int main(void) {
  for (int step = 0; step < 20; step++) {
    int *buffer = calloc(64, sizeof *buffer);
#pragma omp target enter data map(to: buffer[0:64]) // HERE
#pragma omp target
    buffer[0] = buffer[1];
  }
}
