// expect: misaligned
// subject: cells[i].wide
// llvm: 14 15 16
// gpu: yes
// why: One element of a global array of structs is partly mapped, and long double needs 16 bytes.
#include <stdint.h>

struct Cell { long id, age; long double wide; };
struct Cell cells[4];

int main(int i, char **argv) {
  uintptr_t at = 0;
#pragma omp target map(tofrom: cells[i].age, cells[i].wide) map(from: at) // HERE
  at = (uintptr_t)&cells[i].wide;
  return at % 16 != 0;
}
