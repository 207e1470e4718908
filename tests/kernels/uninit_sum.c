// expect: uninitialized-read
// subject: total
// llvm: 14 15 16 17 18 19 21 22 23
// severity: warning
// says: `total`
// help: map(tofrom: total)
// edit: map(from: total) => map(tofrom: total)
// fix: yes
// why: A reduction adds to what is there.
int main(void) {
  long total = 0;
#pragma omp target parallel for reduction(+: total) map(from: total) // HERE
  for (int i = 0; i < 10; i++) total += i;
  return total != 45;
}
