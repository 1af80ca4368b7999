// Compresses 2 MiB at the highest level, and decompresses it.

#include <bzlib.h>

#include "program.h"

void bz_internal_error(int code) { exit(code); }

int main(void) {
  unsigned size = 2 * MIB, packed_size = size;
  char *plain = text(size), *packed = allocate(packed_size), *again = allocate(size);
  REQUIRE(BZ2_bzBuffToBuffCompress(packed, &packed_size, plain, size, 9, 0, 0) == BZ_OK);
  REQUIRE(BZ2_bzBuffToBuffDecompress(again, &size, packed, packed_size, 0, 0) == BZ_OK);
  REQUIRE(!memcmp(plain, again, size));
  absorb(packed, packed_size);
  free(plain), free(packed), free(again);
  return finish();
}
