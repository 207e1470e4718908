// expect: stale-on-host
// subject: result
// llvm: 14 15 16 17 18 19 21 22 23
// severity: warning
// fix: yes
// why: Two entries have one exit, whose from therefore copies nothing.
int main(void) {
  int result[4] = {0};
#pragma omp target enter data map(to: result)
#pragma omp target enter data map(to: result)
#pragma omp target
  result[1] = 7;
#pragma omp target exit data map(from: result) // HERE
  return result[1] != 7;
}
