// expect: misaligned
// subject: s.wide
// llvm: 14 15 16 17 18 19 21 22 23
// gpu: yes
// fix: yes
// why: The attribute asks for 16 bytes, but cannot lower the 32 that the member's type has.
#include <stdint.h>

typedef double double4 __attribute__((vector_size(32)));
struct Sample { long head[2]; int count; double4 wide __attribute__((aligned(16))); };

int main(void) {
  struct Sample s = {0};
  uintptr_t at = 0;
#pragma omp target map(to: s.count, s.wide) map(from: at) // HERE
  at = (uintptr_t)&s.wide;
  return at % 32 != 0;
}
