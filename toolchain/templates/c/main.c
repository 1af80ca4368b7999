// Berth runs this program once for each request, as a CGI script.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *variable(const char *name) {
  const char *value = getenv(name);
  return value ? value : "";
}

int main(void) {
  if (strcmp(variable("PATH_INFO"), "/") == 0) {
    printf("Content-Type: text/plain\n\n%s from C!\n", variable("GREETING"));
  } else {
    printf("Status: 404\nContent-Type: text/plain\n\nNot found\n");
  }
  return EXIT_SUCCESS;
}
