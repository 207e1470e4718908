// expect: misaligned
// subject: body.state
// llvm: 14 15 16 17 18 19 21 22 23
// gpu: yes
// fix: yes
// why: The alignment comes from a union inside a struct inside the mapped member.
#include <stdint.h>

struct State { int mode; union { char raw[64]; _Alignas(64) double lanes[8]; } data; };
struct Body { char name[20]; unsigned alive : 1; int age; struct State state; };

int main(void) {
  struct Body body = {0};
  uintptr_t at = 0;
#pragma omp target map(to: body.age, body.state) map(from: at) // HERE
  at = (uintptr_t)&body.state;
  return at % 64 != 0;
}
