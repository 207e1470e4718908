// expect: out-of-bounds
// subject: name
// llvm: 14 15 16 17 18 19 21 22 23
// severity: error
// says: in `mem
// help: the index is too large
// edit: length = 24 => length = 16
// why: The C library overruns a block for the kernel.
#include <string.h>

int main(int argc, char **argv) {
  char name[16], text[32] = "a rather long name";
  int length = 24 * argc;
#pragma omp target map(from: name) map(to: text) // HERE
  memcpy(name, text, length); // ACCESS
  return name[0] != 'a';
}
