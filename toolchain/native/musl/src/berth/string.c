// The hottest string functions, 16 bytes at a time. musl's own go by bytes, or start slowly.

#include <stdint.h>
#include <string.h>

typedef char block __attribute__((vector_size(16), aligned(1), may_alias));
typedef uint64_t word __attribute__((aligned(1), may_alias));
typedef uint32_t half __attribute__((aligned(1), may_alias));

// From here on, the processor's own string instructions are quicker.
#ifdef __BERTH_NO_REPEAT__
#define IS_LONG(size) 0
#else
#define IS_LONG(size) ((size) >= 2048)
#endif

#define IN(type, pointer) (*(type *)(pointer))
// Copies both ends, which may overlap, and reads before it writes.
#define ENDS(type)                                                             \
  do {                                                                         \
    type first = IN(type, from), last = IN(type, from + size - sizeof(type)); \
    IN(type, to) = first;                                                      \
    IN(type, to + size - sizeof(type)) = last;                                 \
  } while (0)

// A bit for each byte that is the same in both.
static unsigned matches(block one, block other) {
  return (unsigned)__builtin_ia32_pmovmskb128((block)(one == other));
}

static void copy_32(char *to, const char *from) {
  block first = IN(block, from), second = IN(block, from + 16);
  IN(block, to) = first;
  IN(block, to + 16) = second;
}

void *memmove(void *destination, const void *source, size_t size) {
  char *to = destination;
  const char *from = source;
  if (size <= 32) {
    if (size >= 16) {
      ENDS(block);
    } else if (size >= 8) {
      ENDS(word);
    } else if (size >= 4) {
      ENDS(half);
    } else if (size) {
      char middle = from[size / 2];
      ENDS(char);
      to[size / 2] = middle;
    }
    return destination;
  }
  if (IS_LONG(size) && (uintptr_t)(to - from) >= size && (uintptr_t)(from - to) >= 64) {
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
    return destination;
  }
  block first[2] = {IN(block, from), IN(block, from + 16)};
  block last[2] = {IN(block, from + size - 32), IN(block, from + size - 16)};
  if ((uintptr_t)(to - from) >= size) {
    for (size_t at = 32; at < size - 32; at += 32) copy_32(to + at, from + at);
  } else {
    for (size_t at = size - 32; at > 32; at -= 32) copy_32(to + at - 32, from + at - 32);
  }
  IN(block, to) = first[0];
  IN(block, to + 16) = first[1];
  IN(block, to + size - 32) = last[0];
  IN(block, to + size - 16) = last[1];
  return destination;
}

void *memcpy(void *restrict, const void *restrict, size_t) __attribute__((alias("memmove")));

void *memset(void *destination, int value, size_t size) {
  char *to = destination;
  word eight = (unsigned char)value * (word)0x0101010101010101;
  if (IS_LONG(size)) {
    __asm__ volatile("rep stosb" : "+D"(to), "+c"(size) : "a"(value) : "memory");
  } else if (size >= 16) {
    block all = (block){0} + (char)value;
    for (size_t at = 32; at < size; at += 32) IN(block, to + at - 32) = IN(block, to + at - 16) = all;
    IN(block, to + (size < 32 ? 0 : size - 32)) = IN(block, to + size - 16) = all;
  } else if (size >= 8) {
    IN(word, to) = IN(word, to + size - 8) = eight;
  } else if (size >= 4) {
    IN(half, to) = IN(half, to + size - 4) = (half)eight;
  } else if (size) {
    to[0] = to[size / 2] = to[size - 1] = (char)value;
  }
  return destination;
}

int memcmp(const void *left, const void *right, size_t size) {
  const unsigned char *one = left, *other = right;
  for (; size; one += 16, other += 16, size -= size < 16 ? size : 16) {
    // Reading past the end is harmless within a page.
    if (size < 16 && ((uintptr_t)one % 4096 > 4080 || (uintptr_t)other % 4096 > 4080)) break;
    size_t same = (size_t)__builtin_ctz(~matches(IN(block, one), IN(block, other)));
    if (same < 16) return same < size ? one[same] - other[same] : 0;
  }
  for (; size && *one == *other; size--) one++, other++;
  return size ? *one - *other : 0;
}

// These read aligned blocks, which never reach into another page.
void *memchr(const void *start, int value, size_t size) {
  if (!size) return NULL;
  const char *at = (const char *)((uintptr_t)start & ~(uintptr_t)15);
  block wanted = (block){0} + (char)value;
  unsigned found = matches(IN(block, at), wanted) & ~0u << (uintptr_t)start % 16;
  while (!found && (size_t)((at += 16) - (const char *)start) < size) found = matches(IN(block, at), wanted);
  if (found) at += __builtin_ctz(found);
  return found && (size_t)(at - (const char *)start) < size ? (void *)at : NULL;
}

size_t strlen(const char *text) {
  const char *at = (const char *)((uintptr_t)text & ~(uintptr_t)15);
  unsigned found = matches(IN(block, at), (block){0}) & ~0u << (uintptr_t)text % 16;
  while (!found) found = matches(IN(block, at += 16), (block){0});
  return (size_t)(at + __builtin_ctz(found) - text);
}
