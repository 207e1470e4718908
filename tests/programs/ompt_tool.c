// An OMPT tool that counts the runtime's device operations, and wraps one entry point as we do.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <omp-tools.h>
#include <stdio.h>

static int operations, launches;

static void on_operation(void) { operations++; }

static int initialize(ompt_function_lookup_t lookup, int device, ompt_data_t *data) {
  ((ompt_set_callback_t)lookup("ompt_set_callback"))(ompt_callback_target_data_op, on_operation);
  return 1;
}

static void finalize(ompt_data_t *data) { printf("%d operations, %d launches\n", operations, launches); }

ompt_start_tool_result_t *ompt_start_tool(unsigned version, const char *runtime) {
  static ompt_start_tool_result_t tool = {initialize, finalize};
  return &tool;
}

int __tgt_target_kernel(void *location, long device, int teams, int threads, void *region, void *args) {
  launches++;
  return ((__typeof__(&__tgt_target_kernel))dlsym(RTLD_NEXT, __func__))(location, device, teams, threads, region, args);
}
