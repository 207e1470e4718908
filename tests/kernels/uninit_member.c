// expect: uninitialized-read
// subject: s.scale
// llvm: 14 15 16 17 18 19 21 22 23
// severity: warning
// says: `s.scale`
// help: beside the other members
// edit: s.low, => s.low, s.scale,
// why: A member between two mapped ones gets room, but no value.
struct Range { int low, scale, high; };

int main(void) {
  struct Range s = {1, 2, 3};
#pragma omp target map(tofrom: s.low, s.high) // HERE
  s.high = s.low * s.scale; // ACCESS
  return s.high != 2;
}
