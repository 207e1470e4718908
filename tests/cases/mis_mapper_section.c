// expect: misaligned
// subject: t.lanes
// llvm: 18 19 21 22 23
// gpu: yes
// builds: 18 19 21 22 23
// why: A mapper maps a section of an aligned member array, and another struct has a member of that name.
#include <stdint.h>

struct Other { long lanes[2]; } other;
struct Tile { char note[16]; int used; _Alignas(32) float lanes[32]; };
#pragma omp declare mapper(struct Tile t) map(t.used, t.lanes[0:16])

int main(void) {
  struct Tile tile = {0};
  uintptr_t at = 0;
#pragma omp target data map(tofrom: tile) // HERE
#pragma omp target map(alloc: tile.used, tile.lanes[0:16]) map(from: at)
  at = (uintptr_t)tile.lanes;
  return at % 32 != 0;
}
