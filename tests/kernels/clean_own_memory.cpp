// expect: clean
// llvm: 14 15 16 17 18 19 21 22 23
// builds: 16 17 18 19 21 22 23
// why: Workers allocate through libstdc++, and use errno, the character tables and stderr.
#include <cctype>
#include <cerrno>
#include <cstdio>
#include <omp.h>
#include <string>
#include <vector>

int main() {
  int total = 0;
#pragma omp parallel num_threads(3)
#pragma omp task
  omp_free(omp_alloc(64));
#pragma omp target parallel for num_threads(3) reduction(+: total) map(tofrom: total) schedule(dynamic)
  for (int i = 0; i < 30; i++) {
    std::vector<int> own(100 + i, 1);
    std::string text(50, 'x');
    errno = 0;
#pragma omp task shared(own)
    own[i] += errno;
#pragma omp taskwait
    total += own[i] + (std::isalpha(text[i]) != 0);
    if (!i) std::fprintf(stderr, "%s\n", text.c_str());
  }
  return total != 60;
}
