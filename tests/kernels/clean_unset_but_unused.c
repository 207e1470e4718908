// expect: clean
// llvm: 14 15 16 17 18 19 21 22 23
// why: Bit-fields are set one by one, structs are copied whole, and a member is used only where it is set.
struct Cell { unsigned alive : 1, age : 7; double mass; };

int main(void) {
  struct Cell cells[64], moved[64];
  double masses[64], total = 0;
#pragma omp target data map(alloc: cells, moved, masses)
  {
#pragma omp target
    for (int i = 0; i < 64; i++) {
      cells[i].alive = i % 2;
      if (i % 2) cells[i].age = i, cells[i].mass = masses[i] = 1;
    }
#pragma omp target
    for (int i = 0; i < 64; i++) moved[i] = cells[63 - i];
#pragma omp target map(total)
    for (int i = 0; i < 64; i++) {
      struct Cell cell = moved[i];
      if (cell.alive) total += cell.mass * 2 + masses[63 - i];
    }
  }
  return total != 96;
}
