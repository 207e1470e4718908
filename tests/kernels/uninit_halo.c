// expect: uninitialized-read
// subject: u
// llvm: 14 15 16 17 18 19 21 22 23
// severity: warning
// says: `u[0]`
// help: map(to: u)
// edit: map(alloc: u) => map(to: u)
// fix: yes
// why: Only one element is never sent.
int main(void) {
  double u[32], next[32] = {0};
  for (int i = 0; i < 32; i++) u[i] = 1;
#pragma omp target data map(alloc: u) map(tofrom: next) // HERE
  {
#pragma omp target update to(u[1:31])
#pragma omp target
    for (int i = 1; i < 31; i++) next[i] = u[i - 1] + u[i + 1]; // ACCESS
  }
  return next[1] != 2;
}
