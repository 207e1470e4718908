// expect: out-of-bounds
// subject: field
// llvm: 14 15 16 17 18 19 21 22 23
// severity: error
// says: outside the device block of `field`
// help: the index is too large
// edit: i <= 8 => i < 8
// why: The program has placed the device copy itself.
#include <omp.h>
#include <stdlib.h>

int main(void) {
  int *field = calloc(8, sizeof *field);
  omp_target_associate_ptr(field, omp_target_alloc(32, 0), 32, 0, 0); // HERE
#pragma omp target
  for (int i = 0; i <= 8; i++) field[i] = i; // ACCESS
}
