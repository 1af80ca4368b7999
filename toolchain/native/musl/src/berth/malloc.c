// The heap. musl's allocators want `mmap`, and a sandbox has one range that only grows.
//
// A chunk starts with a word that has its size and two flags. A free one also ends with its size, and
// is in the bin for sizes like it. No two free chunks touch, and none touches the top.

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "runtime.h"

typedef struct chunk {
  size_t head;
  struct chunk *next, *previous;
} chunk;

#define WORD sizeof(size_t)
#define MIN_CHUNK 32
#define MAX_REQUEST ((size_t)1 << (WORD == 8 ? 32 : 31))
#define FREE ((size_t)1)
#define FOLLOWS_FREE ((size_t)2)
// Four bins for each power of two.
#define BINS 128
// Up to this many small chunks of each size wait to be used again, and count as in use meanwhile.
#define MAX_QUICK 1024
#define MAX_WAITING 64
#define MAX_SPARE ((size_t)4 << 20)

// The linker leaves room between these two, so that a small program never has to grow.
extern char __berth_heap[], __berth_end[];

static char *top = __berth_heap + 16 - WORD, *end = __berth_end;
// Nothing from here on has ever been written.
static char *untouched = __berth_heap + 16 - WORD;
static chunk *bins[BINS], *quick[MAX_QUICK / 16 + 1];
static unsigned char waiting[MAX_QUICK / 16 + 1];
static uint64_t filled[BINS / 64];

static size_t size_of(const chunk *c) { return c->head & ~(size_t)15; }
static chunk *after(chunk *c, size_t bytes) { return (chunk *)((char *)c + bytes); }
static chunk *chunk_of(void *block) { return (chunk *)((char *)block - WORD); }

static size_t chunk_size(size_t request) {
  return request + WORD < MIN_CHUNK ? MIN_CHUNK : (request + WORD + 15) & ~(size_t)15;
}

static unsigned bin_of(size_t size) {
  unsigned power = 63 - (unsigned)__builtin_clzll(size);
  return (power - 5) * 4 + (unsigned)(size >> (power - 2) & 3);
}

static void unlist(chunk *c) {
  unsigned bin = bin_of(size_of(c));
  if (c->next) c->next->previous = c->previous;
  *(c->previous ? &c->previous->next : &bins[bin]) = c->next;
  if (!bins[bin]) filled[bin / 64] &= ~((uint64_t)1 << bin % 64);
}

// Frees a chunk that is in use, and joins it with its free neighbours.
static void release(chunk *c) {
  size_t size = size_of(c);
  if (c->head & FOLLOWS_FREE) {
    size_t before = ((size_t *)c)[-1];
    c = (chunk *)((char *)c - before);
    unlist(c);
    size += before;
  }
  chunk *next = after(c, size);
  if ((char *)next == top) {
    top = (char *)c;
    return;
  }
  if (next->head & FREE) {
    unlist(next);
    size += size_of(next);
  }
  unsigned bin = bin_of(size);
  *c = (chunk){size | FREE, bins[bin], NULL};
  if (c->next) c->next->previous = c;
  bins[bin] = c;
  filled[bin / 64] |= (uint64_t)1 << bin % 64;
  ((size_t *)after(c, size))[-1] = size;
  after(c, size)->head |= FOLLOWS_FREE;
}

// Cuts a chunk that is in use down to `size`, if the rest is enough to be a chunk.
static void *trim(chunk *c, size_t size) {
  size_t rest = size_of(c) - size;
  if (rest >= MIN_CHUNK) {
    c->head -= rest;
    after(c, size)->head = rest;
    release(after(c, size));
  }
  return (char *)c + WORD;
}

static void claim(chunk *c) {
  unlist(c);
  c->head &= ~FREE;
  after(c, size_of(c))->head &= ~FOLLOWS_FREE;
}

static bool grow(size_t bytes) {
  size_t pages = (bytes + BERTH_PAGE - 1) / BERTH_PAGE;
  if (CALL(memory_grow, pages)) return false;
  end += pages * BERTH_PAGE;
  return true;
}

static bool raise_top(size_t bytes) {
  size_t room = (size_t)(end - top), spare = (size_t)(end - __berth_heap) / 4;
  if (spare > MAX_SPARE) spare = MAX_SPARE;
  if (bytes > room && !grow(bytes - room + spare) && !grow(bytes - room)) return false;
  top += bytes;
  if (top > untouched) untouched = top;
  return true;
}

// Any chunk in a later bin is large enough, and in its own bin the first few may be.
static chunk *find(size_t size) {
  unsigned bin = bin_of(size), tries = 4;
  for (chunk *c = bins[bin]; c && tries--; c = c->next) {
    if (size_of(c) >= size) return c;
  }
  for (bin++; bin < BINS; bin = (bin | 63) + 1) {
    uint64_t later = filled[bin / 64] >> bin % 64;
    if (later) return bins[bin + (unsigned)__builtin_ctzll(later)];
  }
  return NULL;
}

void *__libc_malloc(size_t request) {
  size_t size = chunk_size(request);
  chunk *c = request < MAX_REQUEST && size <= MAX_QUICK ? quick[size / 16] : NULL;
  if (c) {
    quick[size / 16] = c->next;
    waiting[size / 16]--;
    return (char *)c + WORD;
  }
  if (request < MAX_REQUEST && (c = find(size))) {
    claim(c);
    return trim(c, size);
  }
  c = (chunk *)top;
  if (request >= MAX_REQUEST || !raise_top(size)) {
    errno = ENOMEM;
    return NULL;
  }
  c->head = size;
  return (char *)c + WORD;
}

void __libc_free(void *block) {
  if (!block) return;
  chunk *c = chunk_of(block);
  size_t list = size_of(c) / 16;
  if (list <= MAX_QUICK / 16 && waiting[list] < MAX_WAITING) {
    c->next = quick[list];
    quick[list] = c;
    waiting[list]++;
  } else {
    release(c);
  }
}

void *__libc_calloc(size_t count, size_t each) {
  size_t request;
  char *clean = untouched;
  char *block = __libc_malloc(__builtin_mul_overflow(count, each, &request) ? MAX_REQUEST : request);
  if (block && block < clean) memset(block, 0, block + request < clean ? request : (size_t)(clean - block));
  return block;
}

void *__libc_realloc(void *block, size_t request) {
  if (!block || request >= MAX_REQUEST) return __libc_malloc(request);
  chunk *c = chunk_of(block);
  size_t size = chunk_size(request), old = size_of(c);
  chunk *next = after(c, old);
  if (size > old && (char *)next == top) {
    if (raise_top(size - old)) c->head += size - old;
  } else if (size > old && next->head & FREE && old + size_of(next) >= size) {
    claim(next);
    c->head += size_of(next);
  }
  if (size_of(c) >= size) return trim(c, size);
  void *moved = __libc_malloc(request);
  if (moved) {
    memcpy(moved, block, old - WORD);
    __libc_free(block);
  }
  return moved;
}

static void *aligned(size_t alignment, size_t request) {
  if (alignment & (alignment - 1) || alignment > MAX_REQUEST / 2) {
    errno = EINVAL;
    return NULL;
  }
  if (alignment <= 16 || request >= MAX_REQUEST) return __libc_malloc(request);
  char *block = __libc_malloc(chunk_size(request) + alignment + MIN_CHUNK);
  if (!block) return NULL;
  size_t skip = MIN_CHUNK + (-(uintptr_t)(block + MIN_CHUNK) & (alignment - 1));
  chunk *first = chunk_of(block), *c = after(first, skip);
  c->head = size_of(first) - skip;
  first->head -= c->head;
  release(first);
  return trim(c, chunk_size(request));
}

static size_t usable_size(void *block) { return block ? size_of(chunk_of(block)) - WORD : 0; }

// Weak, so that a program may bring its own.
weak_alias(__libc_malloc, malloc);
weak_alias(__libc_free, free);
weak_alias(__libc_calloc, calloc);
weak_alias(__libc_realloc, realloc);
weak_alias(aligned, aligned_alloc);
weak_alias(usable_size, malloc_usable_size);

// A mapping is a block with a page before it, which ends with its address and its size.
long __berth_map(size_t size, int flags) {
  if (!(flags & MAP_ANONYMOUS) || flags & MAP_FIXED) return -ENODEV;
  size = size < MAX_REQUEST ? (size + 4095) & ~(size_t)4095 : MAX_REQUEST;
  char *block = aligned(4096, size + 4096);
  if (!block) return -ENOMEM;
  size_t *start = memset(block + 4096, 0, size);
  start[-2] = (size_t)start;
  start[-1] = size;
  return (long)start;
}

// Only a whole mapping is freed.
long __berth_unmap(void *mapping, size_t size) {
  size_t *start = mapping;
  if ((uintptr_t)start % 4096 || (char *)start < __berth_heap + 4096 || (char *)start >= top) return -EINVAL;
  if (start[-2] == (size_t)start && start[-1] - size < 4096) {
    start[-2] = 0;
    __libc_free((char *)start - 4096);
  }
  return 0;
}
