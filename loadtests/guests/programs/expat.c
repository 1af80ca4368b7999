// Parses 2 MiB of XML twelve times.

#include <expat.h>

#include "program.h"

static void on_start(void *counts, const char *name, const char **attributes) {
  ((uint64_t *)counts)[0] += (unsigned char)name[0];
  for (; *attributes; attributes += 2) ((uint64_t *)counts)[1] += strlen(attributes[1]);
}

static void on_text(void *counts, const char *piece, int length) {
  ((uint64_t *)counts)[2] += (uint64_t)length + (unsigned char)piece[0];
}

int main(void) {
  char *document = allocate(2 * MIB + 256), *at = document + sprintf(document, "<all>");
  while (at < document + 2 * MIB) {
    const char *words[5];
    for (int i = 0; i < 5; i++) words[i] = word();
    at += sprintf(at, "<%s kind='%s' id='%u'>%s &amp; <b>%s</b> %s</%s>\n", words[0], words[1], noise(), words[2], words[3], words[4], words[0]);
  }
  at += sprintf(at, "</all>");
  uint64_t counts[3] = {0};
  for (int i = 0; i < 12; i++) {
    XML_Parser parser = XML_ParserCreate(NULL);
    XML_SetUserData(parser, counts);
    XML_SetStartElementHandler(parser, on_start);
    XML_SetCharacterDataHandler(parser, on_text);
    REQUIRE(XML_Parse(parser, document, (int)(at - document), 1) == XML_STATUS_OK);
    XML_ParserFree(parser);
  }
  absorb(counts, sizeof counts);
  free(document);
  return finish();
}
