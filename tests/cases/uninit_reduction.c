// expect: uninitialized-copy
// subject: sum
// llvm: 14 15 16 17 18 19 21 22 23
// severity: warning
// fix: yes
// why: A double is accumulated into although it is only mapped from.
int main(void) {
  double sum = 0;
#pragma omp target map(from: sum) // HERE
  for (int i = 0; i < 100; i++) sum += 0.25 * i;
}
