// expect: misaligned
// subject: scale
// llvm: 14 15 16
// gpu: yes
// why: A lambda that captures by value is packed after a 3-byte array.
#include <cstdint>

struct Probe {
  double factor = 2;
  std::uintptr_t source = 0;
  Probe() = default;
  Probe(const Probe &other) : source(reinterpret_cast<std::uintptr_t>(&other)) {}
};

int main() {
  char unit[3] = "dB";
  Probe probe;
  auto scale = [probe] { return probe.source; };
  std::uintptr_t at = 0;
#pragma omp target firstprivate(unit, scale) map(from: at) // HERE
  at = unit[0] ? scale() : 0;
  return at % 8 != 0;
}
