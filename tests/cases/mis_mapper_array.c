// expect: misaligned
// subject: t.lanes
// llvm: 14 15 16 17 18 19 21 22 23
// gpu: no
// why: Each element of an array goes through a mapper, in a block that only malloc misaligns.
struct Tile { char note[16]; int used; _Alignas(32) float lanes[8]; };
#pragma omp declare mapper(struct Tile t) map(t.used, t.lanes)

int main(void) {
  struct Tile tiles[3] = {0};
#pragma omp target data map(tofrom: tiles[0:3]) // HERE
  {}
}
