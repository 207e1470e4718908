// expect: unattached-pointer
// subject: rows[].data
// llvm: 14 15 16 17 18 19 21 22 23
// severity: error
// says: through `rows[2].data`
// help: map(tofrom: rows[i].data[0:n])
// edit: i < 2; i++) { => i < 3; i++) {
// why: The last row is never mapped.
#include <stdlib.h>

struct Row { int n; double *data; };

int main(void) {
  enum { n = 4 };
  struct Row rows[3];
  double total = 0;
  for (int i = 0; i < 3; i++) rows[i] = (struct Row){n, calloc(n, sizeof(double))};
#pragma omp target enter data map(to: rows)
  for (int i = 0; i < 2; i++) {
#pragma omp target enter data map(to: rows[i].data[0:n])
  }
#pragma omp target map(tofrom: total) // HERE
  for (int i = 0; i < 3; i++) total += rows[i].data[1]; // ACCESS
  return total != 0;
}
