// The functions of <berth.h>.

#define _GNU_SOURCE
#include <berth.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime.h"

#define TEXT(text) AT((text) ? (text) : ""), (text) ? strlen(text) : 0

static int take(long failed, uint32_t size, berth_bytes *bytes) {
  *bytes = (berth_bytes){NULL, 0};
  if (failed) return (int)-failed;
  char *data = malloc((size_t)size + 1);
  if (!data) return ENOMEM;
  data[size] = 0;
  *bytes = (berth_bytes){data, size};
  return (int)-CALL(answer_take, AT(data), size);
}

int berth_kv_get(const char *store, const char *key, berth_bytes *value) {
  uint32_t size = 0;
  long failed = CALL(kv_get, TEXT(store), TEXT(key), AT(&size));
  return take(failed, size, value);
}

int berth_kv_set(const char *store, const char *key, const void *value, size_t size) {
  if (size > UINT32_MAX) return EINVAL;
  return (int)-CALL(kv_set, TEXT(store), TEXT(key), size ? AT(value) : 0, size);
}

int berth_kv_delete(const char *store, const char *key) {
  return (int)-CALL(kv_delete, TEXT(store), TEXT(key));
}

int berth_kv_increment(const char *store, const char *key, int64_t by, int64_t *sum) {
  int64_t unwanted;
  return (int)-CALL(kv_increment, TEXT(store), TEXT(key), (uint64_t)by, AT(sum ? sum : &unwanted));
}

int berth_kv_list(const char *store, const char *after, berth_bytes *keys) {
  uint32_t size = 0;
  long failed = CALL(kv_list, TEXT(store), TEXT(after), AT(&size));
  return take(failed, size, keys);
}

int berth_http_send(const berth_request *request, berth_response *response) {
  const char *method = request->method ? request->method : "GET", *url = request->url;
  size_t size = request->body_size;
  *response = (berth_response){0};
  if (!url || strpbrk(url, "\r\n") || strpbrk(method, " \r\n") || size > UINT32_MAX) return EINVAL;
  char *head;
  if (asprintf(&head, "%s %s\n%s", method, url, request->headers ? request->headers : "") < 0) return ENOMEM;
  uint32_t result[2] = {0};
  long failed = CALL(http_send, TEXT(head), size ? AT(request->body) : 0, size, AT(result));
  free(head);
  response->status = result[0];
  return take(failed, result[1], &response->headers);
}

int berth_http_read(void *buffer, size_t size, size_t *count) {
  uint32_t moved = 0;
  long failed = CALL(http_read, AT(buffer), size, AT(&moved));
  *count = moved;
  return (int)-failed;
}

int berth_http_read_all(berth_bytes *body) {
  *body = (berth_bytes){NULL, 0};
  char *data = NULL;
  for (size_t size = 0, room = 0, count;; size += count) {
    char *grown = size < room ? data : realloc(data, (room = 2 * room + 4096) + 1);
    int failed = grown ? berth_http_read((data = grown) + size, room - size, &count) : ENOMEM;
    if (failed) {
      free(data);
      return failed;
    }
    if (!count) {
      data[size] = 0;
      *body = (berth_bytes){data, size};
      return 0;
    }
  }
}
