// expect: out-of-bounds
// subject: cells
// llvm: 14 15 16 17 18 19 21 22 23
// severity: error
// says: `cells[6].mass`, but only `cells[0:6]` is mapped
// help: the map is too short
// edit: cells[0:6] => cells[0:8]
// why: Two kernels run into one short section.
struct Cell { int id; double mass; };

int main(void) {
  struct Cell cells[8] = {0};
#pragma omp target data map(tofrom: cells[0:6]) // HERE
  {
    struct Cell *all = cells;
#pragma omp target
    for (int i = 0; i < 8; i++) all[i].mass = i; // ACCESS
#pragma omp target parallel for
    for (int i = 0; i < 8; i++) all[i].mass *= 2;
  }
  return cells[7].mass != 14;
}
