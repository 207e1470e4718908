// expect: stale-on-device
// subject: v
// llvm: 21 22
// severity: warning
// why: Valid code: the runtime keeps the first call's struct mapped, and 22 then refuses to copy over its attached pointer.
#include <stdlib.h>

struct Series { int n; double *data; };
#pragma omp declare mapper(struct Series s) map(s, s.data[0:s.n])

static double last(int n) {
  struct Series v = {n, calloc(n, sizeof(double))};
#pragma omp target map(tofrom: v) // HERE
  v.data[v.n - 1] = v.n;
  double result = v.data[n - 1];
  free(v.data);
  return result;
}

int main(void) { return last(4) + last(8) != 12; }
