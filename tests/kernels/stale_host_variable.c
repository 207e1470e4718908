// expect: stale-on-host
// subject: steps
// llvm: 14 15 16 17 18 19 21 22 23
// severity: warning
// says: never reached the host
// help: map(always, from: steps)
// edit: omp target // => omp target map(always, from: steps) //
// fix: yes
// why: Nothing fetches the counter.
#pragma omp declare target
int steps;
#pragma omp end declare target

int main(void) {
#pragma omp target // HERE
  for (int i = 0; i < 3; i++) steps = i + 1; // ACCESS
  return steps != 3;
}
