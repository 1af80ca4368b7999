// The routes of ../load that native backends are measured with, and one more: /calls/N makes N runtime
// calls that do nothing. Built as usual, that route makes system calls that do next to nothing.

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#ifdef __BERTH__
#include <berth_calls.h>
#define NULL_CALL() __berth_call_sched_yield(NULL, (void *)BERTH_DATA)
#else
#define NULL_CALL() getppid()
#endif

#define MIB ((size_t)1 << 20)
#define HEAD "Content-Type: text/plain\n\n"

static int respond(const char *text) { return write(STDOUT_FILENO, text, strlen(text)) < 0; }

static char *allocate(size_t size) {
  char *block = malloc(size);
  if (!block) abort();
  return block;
}

// Keeps the compiler from dropping the work that led to `value`.
static void keep(uintptr_t value) { __asm__ volatile("" : : "r"(value) : "memory"); }

int main(void) {
  const char *path = getenv("PATH_INFO");
  if (!path || !strcmp(path, "/")) return respond(HEAD "hello\n");
  if (!strncmp(path, "/calls/", 7)) {
    for (long left = atol(path + 7); left > 0; left--) NULL_CALL();
  } else if (!strcmp(path, "/wait")) {
    for (char byte; read(STDIN_FILENO, &byte, 1) > 0;) continue;
  } else if (!strcmp(path, "/allocate")) {
    char *block = allocate(100 * MIB);
    for (size_t at = 0; at < 100 * MIB; at += 4096) block[at] = 1;
    keep((uintptr_t)block);
    free(block);
  } else if (!strcmp(path, "/spin")) {
    for (uint64_t state = 1;; keep(state)) state = state * 0x9e3779b9 + 1;
  } else if (!strcmp(path, "/host-calls")) {
    for (struct timespec now;;) clock_gettime(CLOCK_MONOTONIC, &now);
  } else if (!strcmp(path, "/copy")) {
    for (char *block = allocate(256 * MIB);; keep((uintptr_t)block)) memcpy(block, block + 128 * MIB, 128 * MIB);
  } else {
    return respond("Status: 404\n" HEAD "no such route\n");
  }
  return respond(HEAD "done\n");
}
