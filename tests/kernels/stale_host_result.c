// expect: stale-on-host
// subject: squares
// llvm: 14 15 16 17 18 19 21 22 23
// severity: warning
// says: never reached the host
// help: map(tofrom: squares)
// edit: map(to: squares) => map(tofrom: squares)
// fix: yes
// why: A result is mapped as an input.
int main(void) {
  int squares[8] = {0};
#pragma omp target map(to: squares) // HERE
  for (int i = 0; i < 8; i++) squares[i] = i * i; // ACCESS
  return squares[3] != 9;
}
