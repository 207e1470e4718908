// expect: stale-on-device
// subject: limits
// llvm: 14 15 16 17 18 19 21 22 23
// severity: warning
// fix: yes
// why: A declare target variable is always present, so map(to:) never copies it.
int limits[2] = {1, 2};
#pragma omp declare target(limits)

int main(void) {
  int seen = 0;
  limits[1] = 9;
#pragma omp target map(to: limits) map(from: seen) // HERE
  seen = limits[1];
  return seen != 9;
}
