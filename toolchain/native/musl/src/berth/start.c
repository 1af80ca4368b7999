// Gives musl what Linux would: the arguments, the environment and a thread pointer.

#include <elf.h>
#include <stdlib.h>

#include "runtime.h"

int main(int count, char **arguments, char **environment);
int __libc_start_main(int (*)(int, char **, char **), int, char **, void *, void *, void *);

// Points each of `count` entries at its string, and ends the list.
static char **list(char **entries, const uint32_t *offsets, uint32_t count) {
  for (uint32_t i = 0; i < count; i++) *entries++ = (char *)BERTH_DATA + offsets[i];
  *entries = NULL;
  return entries + 1;
}

_Noreturn void __berth_start(void) {
  uint32_t count[2] = {0}, size[2] = {0};
  CALL(args_sizes_get, AT(&count[0]), AT(&size[0]));
  CALL(environ_sizes_get, AT(&count[1]), AT(&size[1]));

  char text[size[0] + size[1] + 1], *vector[count[0] + count[1] + 5];
  uint32_t offsets[count[0] + count[1] + 1];
  if (CALL(args_get, AT(offsets), AT(text)) ||
      CALL(environ_get, AT(offsets + count[0]), AT(text + size[0]))) {
    _Exit(127);
  }
  char **rest = list(list(vector, offsets, count[0]), offsets + count[0], count[1]);
  rest[0] = (char *)AT_PAGESZ;
  rest[1] = (char *)4096;
  rest[2] = (char *)AT_NULL;
  _Exit(__libc_start_main(main, (int)count[0], vector, NULL, NULL, NULL));
}
