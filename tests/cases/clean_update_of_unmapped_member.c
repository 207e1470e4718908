// expect: clean
// llvm: 14 15 16 17 18 19 21 22 23
// why: An update copies the members that are mapped, and passes over the others.
struct Cell { double origin[2], flux[4]; };

int main(void) {
  _Alignas(16) struct Cell c = {{1, 2}, {1, 2, 3, 4}};
#pragma omp target enter data map(to: c.flux)
#pragma omp target map(c.flux)
  c.flux[1] += 3;
#pragma omp target update from(c.origin, c.flux)
#pragma omp target exit data map(delete: c.flux)
  return c.flux[1] != 5;
}
