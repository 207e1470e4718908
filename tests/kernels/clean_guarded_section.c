// expect: clean
// llvm: 14 15 16 17 18 19 21 22 23
// may-note: out-of-bounds
// why: The compiler may load the whole declared array, of which a guarded part is mapped.
int main(int argc, char **argv) {
  int values[64], used = 20 + argc, total = 0;
  for (int i = 0; i < 64; i++) values[i] = 1;
#pragma omp target map(to: values[0:used]) map(total)
  for (int i = 0; i < 64; i++) total += i < used ? values[i] : 0;
  return total != 21;
}
