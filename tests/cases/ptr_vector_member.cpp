// expect: unattached-pointer
// subject: mesh.cells
// llvm: 14 15 16 17 18 19 21 22 23
// why: Mapping a vector copies its three pointers and none of its elements.
#include <vector>

struct Mesh { std::vector<double> cells = std::vector<double>(8); };

int main() {
  Mesh mesh;
#pragma omp target map(to: mesh) // HERE
  mesh.cells[0] = 1;
}
