// expect: misaligned
// subject: this->lanes
// llvm: 14 15 16 17 18 19 21 22 23
// gpu: yes
// fix: yes
// why: Two instances of a template share one directive, and only one has an over-aligned private member.
#include <cstdint>

namespace physics {
struct alignas(32) Wide { double x[4]; };

template <class Lane> class Grid {
  long header[2] = {};
  int used = 0;
  Lane lanes = {};

public:
  bool step() {
    std::uintptr_t at = 0;
#pragma omp target map(tofrom: this->used, this->lanes) map(from: at) // HERE
    at = reinterpret_cast<std::uintptr_t>(&lanes);
    return at % alignof(Lane) != 0;
  }
};
} // namespace physics

int main() { return physics::Grid<double>().step() | physics::Grid<physics::Wide>().step(); }
