// expect: unattached-pointer
// subject: view.data
// llvm: 14 15 16 17 18 19 21 22 23
// severity: warning
// why: A private copy of a struct holds the same host address as the original.
#include <stdlib.h>

struct View { double *data; int count; };

int main(void) {
  struct View view = {calloc(64, 8), 64};
#pragma omp target firstprivate(view) // HERE
  for (int i = 0; i < view.count; i++) view.data[i] = i;
}
