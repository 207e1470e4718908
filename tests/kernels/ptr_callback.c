// expect: unattached-pointer
// subject: solver.step
// llvm: 14 15 16 17 18 19 21 22 23
// severity: error
// says: calls a host function
// help: inside the kernel
// edit: x = solver.step(x); => { solver.step = halve; x = solver.step(x); }
// why: A struct carries the host's address of a function.
#pragma omp declare target
static int halve(int x) { return x / 2; }
#pragma omp end declare target

int main(void) {
  struct { int (*step)(int); } solver = {halve};
  int x = 8;
#pragma omp target firstprivate(solver) map(x) // HERE
  x = solver.step(x); // ACCESS
  return x != 4;
}
