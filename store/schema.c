/* The tables of a tape and of the shared content. docs/format.md explains them. */
#include "store/schema.h"

#include "base/mem.h"

#define CHUNKS "(\n  sha256 BLOB NOT NULL UNIQUE, size INTEGER NOT NULL, data BLOB NOT NULL)"
#define CONTENTS "(\n  sha256 BLOB NOT NULL UNIQUE, size INTEGER NOT NULL, list BLOB NOT NULL)"

const struct schema_table schema_tables[SCHEMA_TABLES] = {
    [TABLE_RUN] = { "run",
                    "(\n"
                    "  run_id TEXT, status TEXT, exit_code INTEGER, signal INTEGER, command TEXT,\n"
                    "  principal TEXT, hostname TEXT, workspace TEXT, started TEXT, duration_ms "
                    "INTEGER,\n"
                    "  cpu_ms INTEGER, peak_memory_bytes INTEGER, labels TEXT, traceparent TEXT,\n"
                    "  policy_sha256 TEXT, image TEXT, parent TEXT, isolation TEXT, sensor TEXT, "
                    "record TEXT,\n"
                    "  replayable INTEGER, complete INTEGER, events INTEGER, processes INTEGER,\n"
                    "  created INTEGER, modified INTEGER, deleted INTEGER, connections INTEGER,\n"
                    "  denials INTEGER, gaps INTEGER, packages INTEGER, stdout_bytes INTEGER,\n"
                    "  stderr_bytes INTEGER)" },
    [TABLE_PROCESSES] = { "processes",
                          "(\n"
                          "  run_id TEXT, process INTEGER PRIMARY KEY, parent INTEGER, pid "
                          "INTEGER, ppid INTEGER,\n"
                          "  path TEXT, command TEXT, cwd TEXT, sha256 TEXT, started TEXT, "
                          "start_us INTEGER,\n"
                          "  duration_us INTEGER, exit_code INTEGER, signal INTEGER, cpu_us "
                          "INTEGER,\n"
                          "  peak_memory_bytes INTEGER, read_bytes INTEGER, write_bytes INTEGER,\n"
                          "  start_seq INTEGER, exec_seq INTEGER, exit_seq INTEGER)" },
    [TABLE_FILES] = { "files",
                      "(\n"
                      "  run_id TEXT, path TEXT PRIMARY KEY, reads INTEGER, execs INTEGER, writes "
                      "INTEGER,\n"
                      "  deletes INTEGER, failures INTEGER, input INTEGER, first_seq INTEGER, "
                      "last_seq INTEGER,\n"
                      "  reader INTEGER, writer INTEGER, input_sha256 TEXT, output_sha256 TEXT) "
                      "WITHOUT ROWID" },
    [TABLE_CHANGES] = { "changes", "(\n"
                                   "  run_id TEXT, path TEXT PRIMARY KEY, change TEXT, type TEXT, "
                                   "mode TEXT, size INTEGER,\n"
                                   "  sha256 TEXT, old_sha256 TEXT) WITHOUT ROWID" },
    [TABLE_CONNECTIONS] = { "connections",
                            "(\n"
                            "  run_id TEXT, seq INTEGER PRIMARY KEY, time TEXT, kind TEXT, process "
                            "INTEGER,\n"
                            "  pid INTEGER, result TEXT, host TEXT, address TEXT, port INTEGER, "
                            "protocol TEXT,\n"
                            "  verdict TEXT, rule TEXT, connection INTEGER, bytes_sent INTEGER,\n"
                            "  bytes_received INTEGER, method TEXT, url TEXT, status INTEGER, "
                            "reason TEXT)" },
    [TABLE_DENIALS] = { "denials", "(\n"
                                   "  run_id TEXT, seq INTEGER PRIMARY KEY, time TEXT, kind TEXT, "
                                   "process INTEGER,\n"
                                   "  pid INTEGER, result TEXT, target TEXT, detail TEXT)" },
    [TABLE_USAGE] = { "usage", "(\n"
                               "  run_id TEXT, seq INTEGER PRIMARY KEY, time TEXT, cpu_us INTEGER, "
                               "anon_bytes INTEGER,\n"
                               "  cache_bytes INTEGER, read_bytes INTEGER, write_bytes INTEGER, "
                               "disk_bytes INTEGER,\n"
                               "  processes INTEGER)" },
    [TABLE_PACKAGES] = { "packages", "(\n"
                                     "  run_id TEXT, seq INTEGER PRIMARY KEY, time TEXT, manager "
                                     "TEXT, name TEXT,\n"
                                     "  version TEXT, path TEXT, inferred INTEGER)" },
    [TABLE_NOTICES] = { "notices", "(\n"
                                   "  run_id TEXT, seq INTEGER PRIMARY KEY, time TEXT, kind TEXT, "
                                   "process INTEGER,\n"
                                   "  pid INTEGER, name TEXT, value INTEGER, detail TEXT)" },
    [TABLE_MANIFEST] = { "manifest",
                         "(\n"
                         "  start_json TEXT NOT NULL, end_json TEXT, seal TEXT, signature BLOB)" },
    [TABLE_BLOCKS] = { "blocks",
                       "(\n"
                       "  first_seq INTEGER PRIMARY KEY, count INTEGER NOT NULL, last_ns INTEGER "
                       "NOT NULL,\n"
                       "  kinds INTEGER NOT NULL, size INTEGER NOT NULL, chain BLOB NOT NULL,\n"
                       "  data BLOB NOT NULL)" },
    [TABLE_CHUNKS] = { "chunks", CHUNKS },
    [TABLE_CONTENTS] = { "contents", CONTENTS },
    [TABLE_TOMBSTONES] = { "tombstones", "(entry TEXT NOT NULL)" },
};

int schema_create(sqlite3 *db, const char *schema, enum schema_id table, struct error *err)
{
    AUTO(mem_drop)
    char *sql = mem_printf("CREATE TABLE %s.%s %s", schema, schema_tables[table].name,
                           schema_tables[table].columns);

    return db_exec(db, sql, err);
}

int schema_identify(struct span sql)
{
    struct span word;

    if (!span_starts(sql, "CREATE TABLE "))
        return -1;
    span_take(&sql, strlen("CREATE TABLE "), &word);
    if (!span_split(&sql, ' ', &word))
        return -1;
    for (int i = 0; i < SCHEMA_TABLES; i++)
        if (span_is(word, schema_tables[i].name) && span_is(sql, schema_tables[i].columns))
            return i;
    return -1;
}
