// expect: out-of-bounds
// subject: o.in.b
// llvm: 14 15 16 17 18 19 21 22 23
// severity: error
// why: Valid code: the compiler's block covers only the first of two nested members.
#include <stdint.h>

struct Outer { long id; struct { long a, gap[8], b; } in; };

int main(void) {
  struct Outer o = {0};
  uintptr_t at = 0;
#pragma omp target map(tofrom: o.in.a, o.in.b) map(from: at) // HERE
  at = (uintptr_t)&o.in.b;
}
