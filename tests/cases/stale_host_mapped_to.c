// expect: stale-on-host
// subject: s.total
// llvm: 14 15 16 17 18 19 21 22 23
// severity: note
// fix: yes
// why: The kernel's result is in a member that is mapped to, not tofrom.
int main(void) {
  _Alignas(16) struct { long count, total; } s = {3, 0};
#pragma omp target map(to: s.count, s.total) // HERE
  s.total = s.count;
  return s.total != 3;
}
