// expect: misaligned
// subject: this->lanes
// llvm: 14 15 16 17 18 19 21 22 23
// gpu: yes
// fix: yes
// why: No clause names the members: the compiler maps those that the kernel uses.
#include <cstdint>

struct Solver {
  long header[2];
  int used;
  alignas(32) double lanes[4];

  bool step() {
    std::uintptr_t at = 0;
#pragma omp target map(from: at) // HERE
    { used++; at = reinterpret_cast<std::uintptr_t>(&lanes); }
    return at % 32 != 0;
  }
};

int main() { return Solver().step(); }
