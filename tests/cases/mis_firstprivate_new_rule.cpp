// expect: misaligned
// subject: gain
// llvm: 14 15 16 17 18 19 21 22 23
// gpu: yes
// why: The newer packing rule misplaces an item too, when the one before it ends off its own alignment.
#include <cstdint>

struct Gain {
  double factor = 2;
  std::uintptr_t source = 0;
  Gain() = default;
  Gain(const Gain &other) : source(reinterpret_cast<std::uintptr_t>(&other)) {}
};

int main() {
  alignas(16) struct { char first[5], gap[15], second[12]; char more[8]; Gain gain; } all;
  char(&first)[5] = all.first, (&second)[12] = all.second;
  Gain &gain = all.gain;
  std::uintptr_t at = 0;
#pragma omp target firstprivate(first, second, gain) map(from: at) // HERE
  at = (first[0] & second[0] & 0) + gain.source;
  return at % 8 != 0;
}
