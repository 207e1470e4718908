// The stand-in driver's modules, streams and launches. As on a GPU, a stream's work is not done when
// the call returns: here it is done only when someone waits for it.
//   STANDIN_RUN=1     kernels run, if their image is an x86-64 one that was labelled sm_90
//   STANDIN_FAULT=N   the Nth kernel faults, and every later call that waits gives its error
#define _GNU_SOURCE
#define STANDIN_ITSELF
#include "driver.h"
#include <dlfcn.h>
#include <elf.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_ARGUMENTS = 16, POLLS_UNTIL_DONE = 3 };

// Modules.

typedef struct Global { struct Global *next; Elf64_Sym *symbol; void *storage; } Global;
typedef struct { char *image; void *loaded; Global *globals; } Module;

static void *load_for_this_processor(char *image) {
  Elf64_Ehdr header = *(Elf64_Ehdr *)image;
  size_t size = header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr);
  header.e_machine = EM_X86_64;
  header.e_flags = header.e_ident[EI_OSABI] = header.e_ident[EI_ABIVERSION] = 0;
  int file = memfd_create("image", 0);
  if (pwrite(file, image, size, 0) < 0 || pwrite(file, &header, sizeof header, 0) < 0) return NULL;
  char path[32];
  snprintf(path, sizeof path, "/proc/self/fd/%d", file);
  return dlopen(path, RTLD_NOW);
}

int cuModuleLoadDataEx(Module **module, char *image) {
  *module = calloc(1, sizeof **module);
  (*module)->image = image;
  if (!getenv("STANDIN_RUN")) return OK;
  (*module)->loaded = load_for_this_processor(image);
  return (*module)->loaded ? OK : INVALID_IMAGE;
}

static Elf64_Sym *find_symbol(char *image, const char *name) {
  Elf64_Ehdr *header = (void *)image;
  Elf64_Shdr *sections = (void *)(image + header->e_shoff);
  for (Elf64_Shdr *section = sections; section < sections + header->e_shnum; section++) {
    Elf64_Sym *symbols = (void *)(image + section->sh_offset);
    for (size_t index = 0; section->sh_type == SHT_SYMTAB && index < section->sh_size / sizeof *symbols; index++)
      if (!strcmp(name, image + sections[section->sh_link].sh_offset + symbols[index].st_name)) return &symbols[index];
  }
  return NULL;
}

// A global of a module that is not loaded gets storage of its own, with its first value.
static void *storage_of(Module *module, Elf64_Sym *symbol) {
  for (Global *known = module->globals; known; known = known->next)
    if (known->symbol == symbol) return known->storage;
  Global *global = malloc(sizeof *global);
  *global = (Global){module->globals, symbol, calloc(1, symbol->st_size + 1)};
  module->globals = global;
  Elf64_Ehdr *header = (Elf64_Ehdr *)module->image;
  Elf64_Shdr *home = (Elf64_Shdr *)(module->image + header->e_shoff) + symbol->st_shndx;
  if (symbol->st_shndx < header->e_shnum && home->sh_type == SHT_PROGBITS)
    memcpy(global->storage, module->image + home->sh_offset + symbol->st_value - home->sh_addr, symbol->st_size);
  return global->storage;
}

int cuModuleGetGlobal_v2(void **out, size_t *size, Module *module, const char *name) {
  Elf64_Sym *symbol = find_symbol(module->image, name);
  if (!symbol) return NOT_FOUND;
  void *exported = module->loaded ? dlsym(module->loaded, name) : NULL;
  if (out) *out = exported ?: storage_of(module, symbol);
  if (size) *size = symbol->st_size;
  return OK;
}

static void do_nothing(void) {}

int cuModuleGetFunction(void **function, Module *module, const char *name) {
  *function = module->loaded ? dlsym(module->loaded, name) : do_nothing;
  return *function ? OK : NOT_FOUND;
}

// Streams.

typedef struct Work {
  struct Work *next;
  void (*kernel)();
  void *arguments[MOST_ARGUMENTS];
  // Without a kernel, it is a copy from a buffer of its own.
  void *to, *staged;
  size_t size;
} Work;
typedef struct { Work *first, *last; int polls; pthread_mutex_t lock; } Stream;
typedef struct { Stream *stream; } Event;

static Stream default_stream;
static int fault, kernels_begun;

static void perform(Work *work) {
  if (!work->kernel) return memcpy(work->to, work->staged, work->size), free(work->staged);
  const char *faulting = getenv("STANDIN_FAULT");
  if (faulting && __sync_add_and_fetch(&kernels_begun, 1) == atoi(faulting)) fault = MISALIGNED_ADDRESS;
  void **a = work->arguments;
  if (!fault) work->kernel(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11], a[12], a[13], a[14], a[15]);
}

static int enqueue(Stream *stream, Work work) {
  stream = stream ?: &default_stream;
  Work *kept = memcpy(malloc(sizeof work), &work, sizeof work);
  pthread_mutex_lock(&stream->lock);
  if (stream->first) stream->last->next = kept;
  else stream->first = kept;
  stream->last = kept;
  pthread_mutex_unlock(&stream->lock);
  return fault;
}

int cuStreamSynchronize(Stream *stream) {
  stream = stream ?: &default_stream;
  pthread_mutex_lock(&stream->lock);
  for (Work *work; (work = stream->first); free(work)) stream->first = work->next, perform(work);
  stream->polls = 0;
  pthread_mutex_unlock(&stream->lock);
  return fault;
}

int cuStreamQuery(Stream *stream) {
  return stream && stream->first && stream->polls++ < POLLS_UNTIL_DONE ? NOT_READY : cuStreamSynchronize(stream);
}

int cuStreamCreate(Stream **stream) { return *stream = calloc(1, sizeof **stream), OK; }
int cuEventCreate(Event **event) { return *event = calloc(1, sizeof **event), OK; }
int cuEventRecord(Event *event, Stream *stream) { return event->stream = stream, OK; }
int cuEventSynchronize(Event *event) { return cuStreamSynchronize(event->stream); }
int cuEventQuery(Event *event) { return cuStreamQuery(event->stream); }
int cuStreamWaitEvent(Stream *stream, Event *event) { return stream == event->stream ? OK : cuEventSynchronize(event); }

int cuLaunchHostFunc(Stream *stream, void (*function)(void *), void *data) {
  return cuStreamSynchronize(stream) ?: (function(data), OK);
}

int cuStreamAddCallback(Stream *stream, void (*function)(Stream *, int, void *), void *data) {
  return function(stream, cuStreamSynchronize(stream), data), OK;
}

// The driver stages a copy from pageable memory and returns. A copy to such memory waits.
int cuMemcpyHtoDAsync_v2(void *to, void *from, size_t size, Stream *stream) {
  return enqueue(stream, (Work){.to = to, .staged = memcpy(malloc(size), from, size), .size = size});
}

static int copy_now(void *to, void *from, size_t size, Stream *stream) {
  return cuStreamSynchronize(stream) ?: (memmove(to, from, size), OK);
}

int cuMemcpyDtoHAsync_v2(void *to, void *from, size_t size, Stream *stream) { return copy_now(to, from, size, stream); }
int cuMemcpyDtoDAsync_v2(void *to, void *from, size_t size, Stream *stream) { return copy_now(to, from, size, stream); }

int cuMemcpyPeerAsync(void *to, Context *to_context, void *from, Context *from_context, size_t size, Stream *stream) {
  return copy_now(to, from, size, stream);
}

int cuMemsetD8Async(void *to, unsigned char value, size_t size, Stream *stream) {
  return cuStreamSynchronize(stream) ?: (memset(to, value, size), OK);
}

// Launches.

int cuCtxGetDevice(int *ordinal);

// libomptarget gives the arguments as one buffer, after a key in `extra`. LLVM 22 would ask the driver
// for its size, which this one does not know, so a kernel gets more words than it takes.
int cuLaunchKernel(void (*kernel)(), int grid_x, int grid_y, int grid_z, int block_x, int block_y, int block_z,
                   int shared_bytes, Stream *stream, void **parameters, void **extra) {
  int ordinal = -1;
  if (getenv("STANDIN_LOG")) cuCtxGetDevice(&ordinal), fprintf(stderr, "launch in the context of device %d\n", ordinal);
  Work work = {.kernel = kernel};
  if (kernel != do_nothing && extra && extra[1]) memcpy(work.arguments, extra[1], sizeof work.arguments);
  return enqueue(stream, work);
}

int cuGetErrorString(int status, const char **text) {
  *text = status == MISALIGNED_ADDRESS ? "misaligned address" : "stand-in driver error";
  return OK;
}
