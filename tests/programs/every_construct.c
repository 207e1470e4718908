// Each form of directive once: 6 launches, 4 entries, 4 exits and 2 updates.
#include <stdio.h>

struct List { int length; int *items; };
#pragma omp declare mapper(struct List list) map(list, list.items[0:list.length])

int main(void) {
  int a[8] = {0}, items[2] = {0};
  struct List list = {2, items};
#pragma omp target data map(a)
  {
#pragma omp target
    a[0]++;
#pragma omp target teams distribute parallel for
    for (int i = 0; i < 8; i++) a[i]++;
#pragma omp target update from(a)
#pragma omp target nowait depend(inout: a)
    a[1]++;
#pragma omp target teams num_teams(1) nowait depend(inout: a)
    a[2]++;
#pragma omp target update from(a) nowait depend(inout: a)
#pragma omp taskwait
  }
#pragma omp target enter data map(to: a) nowait depend(inout: a)
#pragma omp target exit data map(from: a) nowait depend(inout: a)
#pragma omp taskwait
#pragma omp target enter data map(to: a)
#pragma omp target exit data map(release: a)
#pragma omp target data map(list)
#pragma omp target map(list)
  list.items[1] = 7;
#pragma omp target
  {}
  printf("%d %d %d %d\n", a[0], a[1], a[2], items[1]);
}
