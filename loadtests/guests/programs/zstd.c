// Compresses 3 MiB at four levels, and decompresses each result three times.

#include <zstd.h>

#include "program.h"

int main(void) {
  size_t size = 3 * MIB, room = ZSTD_compressBound(size);
  char *plain = text(size), *packed = allocate(room), *again = allocate(size);
  for (int level = 1; level <= 7; level += 2) {
    size_t packed_size = ZSTD_compress(packed, room, plain, size, level);
    REQUIRE(!ZSTD_isError(packed_size));
    for (int i = 0; i < 3; i++) REQUIRE(ZSTD_decompress(again, size, packed, packed_size) == size);
    REQUIRE(!memcmp(plain, again, size));
    absorb(packed, packed_size);
  }
  free(plain), free(packed), free(again);
  return finish();
}
