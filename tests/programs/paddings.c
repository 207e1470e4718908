// Partly mapped structs at every offset: for one launch, in a data region, and through a mapper.
#include <stdlib.h>

struct Bytes { char a, b, c, d, e, f, g, h, i, j, k, l, m, n; };
struct Mixed { char tag; short code; int count; long total; double mean; };
struct Part { int unused, first; double last; };
#pragma omp declare mapper(struct Part part) map(part.first, part.last)

int main(void) {
  char *arena = aligned_alloc(64, 128);
  for (int shift = 0; shift < 16; shift++) {
    struct Bytes *bytes = (struct Bytes *)(arena + shift);
#pragma omp target map(bytes->l, bytes->n)
    bytes->l = 1;
  }
  for (int shift = 0; shift < 16; shift += 8) {
    struct Mixed *mixed = (struct Mixed *)(arena + shift);
#pragma omp target data map(mixed->code, mixed->mean)
    {}
#pragma omp target map(mixed->total, mixed->mean) nowait
    mixed->total = 1;
#pragma omp taskwait
  }
  struct Part part = {0};
#pragma omp target map(part)
  part.first = 1;
}
