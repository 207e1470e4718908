// expect: clean
// subject: -
// llvm: 14 15 16 17 18 19 21 22 23
// may-note: uninitialized-copy
// why: Plain stores to `from` items, whatever their bits look like, and a union's short member.
#include <stdio.h>

int main(void) {
  float pressure, depth = 1140;
  union { int whole; double real; } tagged;
  unsigned mixed = 0;
#pragma omp target map(from: pressure, tagged)
  { pressure = 1000 * 9.81f * depth; tagged.whole = 5; }
  for (unsigned i = 0; i < 1 << 16; i++) {
    unsigned word;
#pragma omp target map(from: word)
    word = i << 16 | 7;
    mixed ^= word;
  }
  printf("%g %d %u\n", pressure, tagged.whole, mixed);
}
