// expect: out-of-bounds
// subject: halo
// llvm: 14 15 16 19 22
// severity: error
// why: The second number of the section was meant as an end.
int main(void) {
  double halo[34] = {0};
  int first = 2, last = 33;
#pragma omp target data map(to: halo[first:last]) // HERE
  {}
}
