// expect: clean
// llvm: 14 15 16 18 19 21 22 23
// builds: 18 19 21 22 23
// why: A GPU translates the host's address of an indirect function.
int twice(int x) { return 2 * x; }
#pragma omp declare target to(twice) indirect

int main(void) {
  int (*function)(int) = twice, x = 4;
#pragma omp target map(x)
  x = function(x);
  return x != 8;
}
