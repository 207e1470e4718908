// expect: out-of-bounds
// subject: halo
// llvm: 14 15 16 17 18 19 21 22 23
// severity: error
// why: The second number of the section was meant as an end.
int main(void) {
  double halo[34] = {0};
  int first = 2, last = 33;
#pragma omp target data map(to: halo[first:last]) // HERE
  {}
}
