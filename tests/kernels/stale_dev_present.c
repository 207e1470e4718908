// expect: stale-on-device
// subject: rates
// llvm: 14 15 16 17 18 19 21 22 23
// severity: warning
// says: copied nothing
// help: map(always, to: rates)
// edit: target map(to: rates) => target map(always, to: rates)
// fix: yes
// why: The kernel does read the bytes that differ.
int main(void) {
  int rates[4] = {0}, found;
#pragma omp target data map(to: rates)
  {
    rates[1] = 7;
#pragma omp target map(to: rates) map(from: found) // HERE
    found = rates[1]; // ACCESS
  }
  return found != 7;
}
