// expect: clean
// subject: -
// llvm: 14 15 16 17 18 19 21 22 23
// why: The advice for a pointer in a firstprivate struct.
#include <stdlib.h>

struct View { double *data; int count; };

int main(void) {
  struct View view = {calloc(64, 8), 64};
#pragma omp target map(to: view) map(tofrom: view.data[0:64])
  for (int i = 0; i < view.count; i++) view.data[i] = i;
  return view.data[63] != 63;
}
