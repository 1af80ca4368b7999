// Deflates 3 MiB at the default level, and inflates it five times.

#include <zlib.h>

#include "program.h"

int main(void) {
  uLongf size = 3 * MIB, packed_size = compressBound(size);
  Bytef *plain = (Bytef *)text(size), *packed = (Bytef *)allocate(packed_size), *again = (Bytef *)allocate(size);
  REQUIRE(compress(packed, &packed_size, plain, size) == Z_OK);
  for (int i = 0; i < 5; i++) REQUIRE(uncompress(again, &size, packed, packed_size) == Z_OK);
  REQUIRE(!memcmp(plain, again, size));
  absorb(packed, packed_size);
  free(plain), free(packed), free(again);
  return finish();
}
