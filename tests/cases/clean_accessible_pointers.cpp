// expect: clean
// subject: -
// llvm: 14 15 16 17 18 19 21 22 23
// why: Every pointer that the kernels get is attached, null, a bound, or to memory that the device can access.
#include <omp.h>

extern "C" void *llvm_omp_target_alloc_shared(size_t, int);
struct View { double *shared, *device, *attached, *none; };

template <class Body> void run(Body body) {
#pragma omp target
  body();
}

int main() {
  double *data = new double[8](), *end = data + 8;
  View view = {(double *)llvm_omp_target_alloc_shared(64, 0), (double *)omp_target_alloc(64, 0), data, nullptr};
#pragma omp target data map(to: view) map(tofrom: view.attached[0:8])
  {
#pragma omp target
    view.attached[0] = view.shared[0] = view.device[0] = end != data;
    run([=] { data[1] = 2; });
  }
  bool wrong = data[1] != 2;
  delete[] data;
  return wrong;
}
