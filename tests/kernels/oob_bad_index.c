// expect: out-of-bounds
// subject: grid
// llvm: 14 15 16 17 18 19 21 22 23
// severity: error
// says: `grid[-1]
// help: the index is too small
// edit: row = 0; => row = 1;
// why: A stencil starts one row too early.
int main(void) {
  float grid[6][5] = {{1}}, total = 0;
#pragma omp target map(to: grid) map(tofrom: total) // HERE
  for (int row = 0; row < 6; row++) total += grid[row - 1][2] * row; // ACCESS
  return total != 0;
}
