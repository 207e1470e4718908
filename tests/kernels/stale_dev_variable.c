// expect: stale-on-device
// subject: limits
// llvm: 14 15 16 17 18 19 21 22 23
// severity: warning
// says: has changed and never sent
// help: target update to(limits)
// edit: limits[2] = 9; => limits[2] = 9;\n#pragma omp target update to(limits)
// why: No clause names the variable.
#pragma omp declare target
int limits[4] = {1, 2, 3, 4};
static int limit(int index) { return limits[index]; } // ACCESS
#pragma omp end declare target

int main(int argc, char **argv) {
  int found;
  limits[2] = 9;
#pragma omp target map(from: found) // HERE
  found = limit(argc + 1);
  return found != 9;
}
