// expect: misaligned
// subject: body.spin
// llvm: 14 15 16 17 18 19 21 22 23
// gpu: yes
// why: Both members are inherited from a second base, and reached through a reference in a deferred task.
#include <cstdint>

struct Named { char name[24]; };
struct Moving { long id[2]; int steps; alignas(32) float spin[8]; };
struct Body : Named, Moving { double mass; };

static bool move(Body &body) {
  std::uintptr_t at = 0;
#pragma omp target map(tofrom: body.steps, body.spin) map(from: at) nowait // HERE
  at = reinterpret_cast<std::uintptr_t>(&body.spin);
#pragma omp taskwait
  return at % 32 != 0;
}

int main() {
  Body body{};
  return move(body);
}
