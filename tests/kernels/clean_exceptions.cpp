// expect: clean
// llvm: 14 15 16 17 18 19 21 22 23
// builds: 14 16 17 18 19 21 22 23
// why: An exception passes through checked frames, and runs their destructors.
#pragma omp declare target
struct Counter {
  int &count;
  ~Counter() { count++; }
};

__attribute__((noinline)) static void fail(int &count, int depth) {
  Counter counter{count};
  if (depth == 0) throw 7;
  fail(count, depth - 1);
}
#pragma omp end declare target

int main() {
  int count = 0;
#pragma omp target map(count)
  for (int turn = 0; turn < 2; turn++) {
    try {
      fail(count, 2);
    } catch (int code) {
      count += code;
    }
  }
  return count != 20;
}
