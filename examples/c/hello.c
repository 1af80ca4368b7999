// A CGI function that greets, counts and echoes.

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define HEAD "Content-Type: text/plain\n\n"

// Every request gets a fresh sandbox, so this never passes 1.
static unsigned requests;

static bool is(const char *variable, const char *expected) {
  const char *value = getenv(variable);
  return value && strcmp(value, expected) == 0;
}

static bool is_route(const char *method, const char *path) {
  return is("REQUEST_METHOD", method) && is("PATH_INFO", path);
}

// Unbuffered, so that each piece leaves at once and a short response takes one host call.
static bool send_bytes(const char *bytes, size_t length) {
  while (length > 0) {
    ssize_t written = write(STDOUT_FILENO, bytes, length);
    if (written < 0) return false;
    bytes += written;
    length -= (size_t)written;
  }
  return true;
}

static bool send_text(const char *text) { return send_bytes(text, strlen(text)); }

static bool count(void) {
  char response[64];
  snprintf(response, sizeof response, HEAD "%u\n", ++requests);
  return send_text(response);
}

static bool echo(void) {
  static char piece[16 * 1024];
  if (!send_text(HEAD)) return false;
  for (;;) {
    ssize_t length = read(STDIN_FILENO, piece, sizeof piece);
    if (length <= 0) return length == 0;
    if (!send_bytes(piece, (size_t)length)) return false;
  }
}

static bool respond(void) {
  if (is_route("GET", "/")) return send_text(HEAD "Hello from C!\n");
  if (is_route("GET", "/count")) return count();
  if (is_route("POST", "/echo")) return echo();
  return send_text("Status: 404\n" HEAD "Not found\n");
}

// A failing exit tells the client that the body was cut off.
int main(void) { return respond() ? EXIT_SUCCESS : EXIT_FAILURE; }
