// expect: unattached-pointer
// subject: list.items
// llvm: 14 15 16 17 17 18 19 21 22 23
// severity: error
// says: through `list.items`
// help: attach it, by mapping `list.items[0:n]`
// edit: map(to: items[0:n]) => map(to: list.items[0:n])
// why: The target is mapped, but not through the pointer that the kernel follows.
#include <stdlib.h>

int main(void) {
  int n = 4, *items = calloc(n, sizeof *items), first;
  struct { int count, *items; } list = {n, items};
#pragma omp target data map(to: list)
#pragma omp target data map(to: items[0:n])
#pragma omp target map(from: first) // HERE
  first = list.items[0]; // ACCESS
  return first;
}
