// Calls into the runtime, and what the other files here share.

#ifndef BERTH_RUNTIME_H
#define BERTH_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

// `berth build` writes this. It has BERTH_DATA, BERTH_PAGE, and a __berth_call_NAME for each call.
#include "berth_calls.h"

// Makes a call whose pointers come from AT. It gives 0, or the negative of a Linux error number.
#define CALL(name, ...) \
  __berth_result(__berth_call_##name((const uint64_t[]){__VA_ARGS__}, (void *)BERTH_DATA))
#ifdef __clang_analyzer__
// It would not see that the host writes there.
uint32_t __berth_hand_over(void *pointer);
#define AT(pointer) __berth_hand_over((void *)(pointer))
#else
#define AT(pointer) ((uint32_t)((uintptr_t)(pointer) - BERTH_DATA))
#endif

long __berth_error(unsigned wasi);

static inline long __berth_result(unsigned wasi) { return wasi ? __berth_error(wasi) : 0; }

// A path as a call takes it: a directory, and the rest from there.
typedef struct {
  int directory;
  const char *rest;
  size_t length;
} berth_path;

#define PATH(path) AT((path).rest), (path).length

// An argument of a system call.
typedef long long argument;

// These give a result as a system call does.
long __berth_transfer(long number, int fd, const void *data, size_t count, argument offset);
long __berth_file_call(long number, argument a, argument b, argument c, argument d);
long __berth_map(size_t size, int flags);
long __berth_unmap(void *start, size_t size);

#endif
