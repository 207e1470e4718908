// expect: clean
// subject: -
// llvm: 14 15 16 17 18 19 21 22 23
// why: The addresses happen to be round, but nothing declares more than natural alignment.
#include <stdlib.h>

typedef double loose __attribute__((vector_size(16), aligned(8)));
struct Plain { long a[3]; int b; double c[8]; _Complex double z; loose pair; };
#pragma pack(2)
struct Wire { char kind; short code; long double value; struct { double inner; } nested; };
#pragma pack()

int main(void) {
  double *field = aligned_alloc(256, 512);
  struct Plain *plain = aligned_alloc(256, 256);
  _Alignas(16) struct { char before[12]; struct Wire wire; } framed = {0};
  struct Wire *wire = &framed.wire;
  _Alignas(32) float declared[16] = {0};
#pragma omp target map(alloc: field[1:60], plain->b, plain->c, plain->z, plain->pair)
  {}
#pragma omp target map(to: wire->code, wire->value, wire->nested) map(to: declared[7:1])
  {}
  free(field);
  free(plain);
}
