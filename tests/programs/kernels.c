// Kernels of each execution mode, and globals of each kind.
int limit = 3;
double table[8];
#pragma omp declare target to(limit) link(table)

#pragma omp declare target
int *volatile escaped;
__attribute__((noinline)) void let_escape(int *address) { escaped = address; }
#pragma omp end declare target

int fill(void) {
  int a[64];
#pragma omp target teams distribute parallel for
  for (int i = 0; i < 64; i++) a[i] = i;
#pragma omp target
  {
    int local = limit;
    let_escape(&local);
#pragma omp parallel
    a[0] = local;
  }
#pragma omp target teams
  {
#pragma omp parallel for
    for (int i = 0; i < 64; i++) a[i] = i;
  }
  return a[0];
}

int main(void) { return fill(); }
