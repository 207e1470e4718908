// expect: unattached-pointer
// subject: speeds
// llvm: 14 15 16 17 18 19 21 22 23
// severity: error
// says: through `speeds`
// help: auto *p = speeds.data()
// edit: #pragma omp target map(to: speeds) => auto *p = speeds.data();\n#pragma omp target map(tofrom: p[0:speeds.size()]) | speeds[i] => p[i]
// why: A vector's elements are not part of it.
#include <vector>

int main() {
  std::vector<int> speeds(8, 2);
  int total = 0;
#pragma omp target map(to: speeds) map(tofrom: total) // HERE
  for (int i = 0; i < 8; i++) total += speeds[i]; // ACCESS
  return total != 16;
}
