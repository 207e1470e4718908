// expect: unattached-pointer
// subject: this->values
// llvm: 14 15 16 17 18 19 21 22 23
// why: A method's kernel uses a pointer member whose array was never mapped.
#include <cstdint>

struct Field {
  int size = 8;
  double *values = new double[8];

  bool touch() {
    std::uintptr_t used = 0;
#pragma omp target map(from: used) // HERE
    used = size ? reinterpret_cast<std::uintptr_t>(values) : 0;
    return !used || used == reinterpret_cast<std::uintptr_t>(values);
  }
};

int main() { return Field().touch(); }
