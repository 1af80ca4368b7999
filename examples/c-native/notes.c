// A native function that keeps notes, and can take one from a URL.

#include <berth.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_NOTE 65536

static int respond(int status, const char *body, size_t size) {
  printf("Status: %d\nContent-Type: text/plain\n\n", status);
  return fwrite(body, 1, size, stdout) == size ? EXIT_SUCCESS : EXIT_FAILURE;
}

// Answers for a call that gave `error`, which may be 0.
static int report(int error) {
  int status = !error ? 200 : error == ENOENT ? 404 : error == EINVAL ? 400 : error == EACCES ? 403 : 502;
  const char *text = error ? strerror(error) : "Done";
  return respond(status, text, strlen(text));
}

static int show(int error, berth_bytes found) {
  int status = error ? report(error) : respond(200, found.data, found.size);
  free(found.data);
  return status;
}

static int save(const char *name) {
  static char note[MAX_NOTE + 1];
  size_t size = fread(note, 1, sizeof note, stdin);
  return report(size > MAX_NOTE ? EINVAL : berth_kv_set("notes", name, note, size));
}

static int import(const char *name, const char *url) {
  berth_response response;
  berth_bytes body = {0};
  int error = berth_http_send(&(berth_request){.url = url, .headers = "Accept: text/plain\n"}, &response);
  if (!error) error = response.status == 200 ? berth_http_read_all(&body) : ENOENT;
  if (!error) error = berth_kv_set("notes", name, body.data, body.size);
  free(response.headers.data);
  free(body.data);
  return report(error);
}

int main(void) {
  const char *method = getenv("REQUEST_METHOD"), *path = getenv("PATH_INFO"), *url = getenv("HTTP_NOTE_URL");
  if (!method || !path) return EXIT_FAILURE;
  const char *name = path + (*path == '/');
  berth_bytes found;
  if (!strcmp(method, "PUT")) return url ? import(name, url) : save(name);
  if (!strcmp(method, "DELETE")) return report(berth_kv_delete("notes", name));
  int error = *name ? berth_kv_get("notes", name, &found) : berth_kv_list("notes", NULL, &found);
  if (!error && *name) berth_kv_increment("reads", name, 1, NULL);
  return show(error, found);
}
