// Fills, indexes, joins, sorts and changes 40,000 rows. The database is the file in DATABASE, or in memory.

#include <sqlite3.h>

#include "program.h"

#ifdef SQLITE_OS_OTHER
// This version has no file system for WASI, and one in memory needs next to nothing of one.
static int no_randomness(sqlite3_vfs *system, int size, char *into) {
  (void)system;
  memset(into, 0, (size_t)size);
  return size;
}

int sqlite3_os_init(void) {
  static sqlite3_vfs none = {.iVersion = 1, .szOsFile = 64, .mxPathname = 64, .zName = "none", .xRandomness = no_randomness};
  return sqlite3_vfs_register(&none, 1);
}

int sqlite3_os_end(void) { return SQLITE_OK; }
#endif

static int on_row(void *unused, int count, char **values, char **names) {
  (void)unused, (void)names;
  for (int i = 0; i < count; i++) absorb(values[i], values[i] ? strlen(values[i]) : 0);
  return 0;
}

static void run(sqlite3 *database, const char *statements) {
  if (sqlite3_exec(database, statements, on_row, NULL, NULL) == SQLITE_OK) return;
  fprintf(stderr, "%s\n", sqlite3_errmsg(database));
  exit(EXIT_FAILURE);
}

int main(void) {
  const char *file = getenv("DATABASE");
  sqlite3 *database;
  sqlite3_stmt *insert;
  REQUIRE(sqlite3_open(file ? file : ":memory:", &database) == SQLITE_OK);
  run(database, "CREATE TABLE items (id INTEGER PRIMARY KEY, name TEXT, kind TEXT, price INTEGER, parent INTEGER); BEGIN");
  REQUIRE(sqlite3_prepare_v2(database, "INSERT INTO items VALUES (NULL, ?, ?, ?, ?)", -1, &insert, NULL) == SQLITE_OK);
  for (int i = 0; i < 40000; i++) {
    sqlite3_bind_text(insert, 1, word(), -1, SQLITE_STATIC);
    sqlite3_bind_text(insert, 2, word(), -1, SQLITE_STATIC);
    sqlite3_bind_int(insert, 3, (int)(noise() % 10000));
    sqlite3_bind_int(insert, 4, (int)(noise() % 40000));
    REQUIRE(sqlite3_step(insert) == SQLITE_DONE && sqlite3_reset(insert) == SQLITE_OK);
  }
  sqlite3_finalize(insert);
  run(database,
      "COMMIT; CREATE INDEX by_name ON items (name); CREATE INDEX by_parent ON items (parent);"
      "SELECT kind, count(*), sum(price), max(name) FROM items GROUP BY kind ORDER BY kind;"
      "SELECT a.name, count(*) FROM items a JOIN items b ON b.parent = a.id WHERE b.price > a.price GROUP BY 1 ORDER BY 1;"
      "SELECT count(*) FROM items WHERE name LIKE '%e%t%' AND kind NOT IN (SELECT name FROM items WHERE price < 50);"
      "UPDATE items SET name = name || kind, price = price * 3 / 2 WHERE id % 3 = 0;"
      "DELETE FROM items WHERE price % 7 = 0;"
      "SELECT id, rank() OVER (PARTITION BY kind ORDER BY price, id) FROM items ORDER BY id LIMIT 500;"
      "PRAGMA integrity_check");
  REQUIRE(sqlite3_close(database) == SQLITE_OK);
  return finish();
}
