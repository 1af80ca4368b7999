// Compresses 2 MiB quickly ten times and hard once, and decompresses each result.

#include <lz4.h>
#include <lz4hc.h>

#include "program.h"

int main(void) {
  int size = 2 * MIB, room = LZ4_compressBound(size);
  char *plain = text((size_t)size), *packed = allocate((size_t)room), *again = allocate((size_t)size);
  for (int i = 0; i <= 10; i++) {
    int packed_size = i < 10 ? LZ4_compress_default(plain, packed, size, room) : LZ4_compress_HC(plain, packed, size, room, 9);
    REQUIRE(LZ4_decompress_safe(packed, again, packed_size, size) == size && !memcmp(plain, again, (size_t)size));
    // The quick way hashes differently where pointers are narrower.
    if (i == 10) absorb(packed, (size_t)packed_size);
  }
  free(plain), free(packed), free(again);
  return finish();
}
