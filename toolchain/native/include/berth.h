// Key-value storage and outbound HTTP, for a C program that `berth build` builds.
//
// Each function gives 0, or else a number from <errno.h>. The function's log then has the reason.

#ifndef BERTH_H
#define BERTH_H

#include <stddef.h>
#include <stdint.h>

// From malloc, so `data` is the caller's to free. A NUL follows it, which `size` does not count.
typedef struct {
  char *data;
  size_t size;
} berth_bytes;

// A `store` of NULL or "" is the tenant's default one. A key that is missing gives ENOENT.
int berth_kv_get(const char *store, const char *key, berth_bytes *value);
// These are durable once they return. A tenant that is over its quota gets EDQUOT.
int berth_kv_set(const char *store, const char *key, const void *value, size_t size);
int berth_kv_delete(const char *store, const char *key);
// Adds to a number that is kept in decimal, and is 0 if it is missing. `sum` may be NULL.
int berth_kv_increment(const char *store, const char *key, int64_t by, int64_t *sum);
// Up to 1,000 keys that come after `after`, or from the first if that is NULL. Each ends with '\n'.
int berth_kv_list(const char *store, const char *after, berth_bytes *keys);

typedef struct {
  // NULL means "GET".
  const char *method;
  // It must be in the function's allow_outbound, or be http://FUNCTION.internal/...
  const char *url;
  // NULL, or "Name: value\n" for each.
  const char *headers;
  // Up to 8 MiB.
  const void *body;
  size_t body_size;
} berth_request;

typedef struct {
  unsigned status;
  // "name: value\n" for each, with the names in lower case.
  berth_bytes headers;
} berth_response;

// Waits for the head of the response, and drops what is left of the last one. A request that the
// policy denies gives EACCES.
int berth_http_send(const berth_request *request, berth_response *response);
// Reads some of its body. At the end, `*count` is 0.
int berth_http_read(void *buffer, size_t size, size_t *count);
// Reads all the rest of it.
int berth_http_read_all(berth_bytes *body);

#endif
