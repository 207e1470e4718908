// expect: clean
// subject: -
// llvm: 14 15 16 17 18 19 21 22 23
// never: round-trip
// why: The array is only sent. What comes back on some versions is the 8-byte pointer to it.
#include <stdlib.h>

struct Table { double *values; int count; };

int main(void) {
  struct Table t = {calloc(512, 8), 512};
  double last;
#pragma omp target map(to: t.count, t.values[0:t.count]) map(from: last)
  last = t.values[t.count - 1];
  return last != 0;
}
