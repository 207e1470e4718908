// CUDA globals, and the calls that flang's CUDA Fortran runtime makes for each attribute.
#include "expect.h"

void __cudaRegisterVar(void *, void *, char *, char *, int, size_t, int, int), __cudaUnregisterFatBinary(void *);
void __cudaRegisterManagedVar(void *, void *, char *, char *, int, size_t, int, int), __cudaInitModule(void *);

typedef struct { void *data; char bounds[40]; } Descriptor;

static Descriptor *CUFAllocDescriptor(void) {
  Descriptor *descriptor;
  MUST(cudaMallocManaged(&descriptor, sizeof *descriptor, 1));
  return descriptor;
}

int main(void) {
  static int module, table[4], coefficients[4], *counter;
  int pageable = attribute("ATTR_88", 0);
  __cudaRegisterVar(&module, table, "table", "table", 0, sizeof table, 0, 0);
  __cudaRegisterVar(&module, coefficients, "coefficients", "coefficients", 0, sizeof table, 1, 0);
  __cudaRegisterManagedVar(&module, &counter, "counter", "counter", 0, sizeof *counter, 0, 0);
  Descriptor pinned, *managed = CUFAllocDescriptor(), *device = CUFAllocDescriptor(), *streamed = CUFAllocDescriptor();
  EXPECT(table, sizeof table, 0, pageable, pageable ? "addressable-shadow" : "shadow");
  EXPECT(coefficients, 4, 0, pageable, pageable ? "addressable-shadow" : "shadow");
  __cudaInitModule(&module);
  EXPECT(counter, sizeof *counter, 0, 1, "managed");
  __cudaUnregisterFatBinary(&module);
  EXPECT(counter, sizeof *counter, 0, pageable, pageable ? "pageable" : "ordinary");

  // `unified` allocates as `managed` does.
  MUST(cudaMallocHost(&pinned.data, 80) || cudaMallocManaged(&managed->data, 80, 1));
  MUST(cudaMalloc(&device->data, 80) || cudaMallocAsync(&streamed->data, 80, NULL));
  EXPECT(&pinned, sizeof pinned, 0, pageable, pageable ? "pageable" : "ordinary");
  EXPECT(pinned.data, 80, 0, 1, "pinned");
  EXPECT(managed->data, 80, 0, 1, "managed");
  EXPECT(device->data, 80, 0, 1, "own-memory");
  EXPECT(streamed->data, 80, 0, 1, "granted");
  MUST(cudaFree(device->data));
  EXPECT(device, sizeof *device, 0, 1, "managed");
  EXPECT(device->data, 8, 0, pageable, pageable ? "pageable" : "ordinary");
}
