// What the drivers share. Each is a CGI program that makes up its input, and prints a digest of its results.

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MIB ((size_t)1 << 20)
#define REQUIRE(holds) ((holds) ? (void)0 : abort())

static uint64_t digest = 1;

static inline uint32_t noise(void) {
  static uint64_t state = 1;
  state = state * 6364136223846793005u + 1442695040888963407u;
  return (uint32_t)(state >> 33);
}

static inline void absorb(const void *data, size_t size) {
  for (size_t at = 0; at < size; at += 8) {
    uint64_t word = 0;
    memcpy(&word, (const char *)data + at, size - at < 8 ? size - at : 8);
    digest = (digest ^ word) * 0x9e3779b97f4a7c15u + (digest >> 29);
  }
}

// One of 4,096 made-up words, of which the first are far the commonest.
static inline const char *word(void) {
  static char words[4096][12];
  uint32_t range = 2u << noise() % 12;
  char *chosen = words[noise() % range];
  for (uint32_t i = 0, length = *chosen ? 0 : 2 + noise() % 9; i < length; i++) {
    chosen[i] = "eeettaaoinshrdlucmfwypvbgk"[noise() % 26];
  }
  return chosen;
}

static inline char *allocate(size_t size) {
  char *block = malloc(size);
  REQUIRE(block);
  return block;
}

static inline char *text(size_t size) {
  char *all = allocate(size + 16);
  for (char *at = all; at < all + size; *at++ = noise() % 12 ? ' ' : '\n') {
    for (const char *letter = word(); *letter;) *at++ = *letter++;
  }
  return all;
}

static inline int finish(void) {
  return printf("Content-Type: text/plain\n\n%016llx\n", (unsigned long long)digest) < 0;
}
