// flang calls the GPU device runtime even in code for the host plugin, which has none.
// These are the missing routines. They run each region on one thread of one team.
#include <stddef.h>
#include <stdint.h>

// Weak, because a makefile may give the options twice. Hidden, to stay inside the device image.
#define ROUTINE __attribute__((weak, visibility("hidden")))

enum { RUN_THE_REGION = -1 };

// From libomp.
int __kmpc_global_thread_num(void *place);
void __kmpc_serialized_parallel(void *place, int thread);
void __kmpc_end_serialized_parallel(void *place, int thread);

// A kernel gets a team of its own, or its barriers would wait for the host's threads.
ROUTINE int __kmpc_target_init(void *environment, void *launch) {
  __kmpc_serialized_parallel(NULL, __kmpc_global_thread_num(NULL));
  return RUN_THE_REGION;
}

ROUTINE void __kmpc_target_deinit(void) {
  __kmpc_end_serialized_parallel(NULL, __kmpc_global_thread_num(NULL));
}

// flang gathers a region's variables in one struct, so there is at most one argument.
ROUTINE void __kmpc_parallel_60(void *place, int thread, int condition, int threads, int binding,
                                void (*region)(int *, int *, void *), void *wrapper,
                                void **arguments, int64_t count) {
  int number_in_team = 0;
  region(&thread, &number_in_team, count ? arguments[0] : NULL);
}

#define LOOP(name, Index)                                                                    \
  ROUTINE void name(void *place, void (*body)(Index, void *), void *argument, Index count) { \
    for (Index turn = 0; turn < count; turn++) body(turn, argument);                         \
  }

LOOP(__kmpc_for_static_loop_4u, uint32_t)
LOOP(__kmpc_for_static_loop_8u, uint64_t)
LOOP(__kmpc_distribute_static_loop_4u, uint32_t)
LOOP(__kmpc_distribute_static_loop_8u, uint64_t)
LOOP(__kmpc_distribute_for_static_loop_4u, uint32_t)
LOOP(__kmpc_distribute_for_static_loop_8u, uint64_t)

// libomp's would say that the kernel runs on the host.
ROUTINE int omp_is_initial_device(void) { return 0; }
