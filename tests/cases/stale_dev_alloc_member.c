// expect: stale-on-device
// subject: s.scale
// llvm: 14 15 16 17 18 19 21 22 23
// fix: yes
// why: An input member is mapped without a copy.
#include <stdlib.h>

struct State { double scale, in[4], out[4]; };

int main(void) {
  struct State s = {2, {1, 2, 3, 4}};
#pragma omp target map(alloc: s.scale) map(to: s.in) map(from: s.out) // HERE
  for (int i = 0; i < 4; i++) s.out[i] = s.scale * s.in[i];
  return s.out[3] != 8;
}
