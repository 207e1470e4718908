// expect: clean
// subject: -
// llvm: 14 15 16 17 18 19 21 22 23
// why: Namesakes of the mapped variable and of its members are over-aligned, but are not what is mapped.
struct Wide { long head[2]; int used; _Alignas(32) double lanes[4]; } tile;
struct Narrow { long head[2]; int used; double lanes[4]; };

int main(void) {
  { struct Wide tile = {0}; if (tile.used) return 1; }
  struct Narrow tile = {0};
#pragma omp target map(tofrom: tile.used, tile.lanes)
  tile.lanes[0] = ++tile.used;
  return tile.used != 1;
}
