/*
 * Writes synthetic tapes with the real writer. Any failure ends the process with its message.
 *
 *     AUTO(fixture_free) struct fixture f = { 0 };
 *     fixture_begin(&f, "make test");
 *     fixture_exec(&f, 1, 0, "make test");
 *     fixture_write(&f, 1, "/work/out.txt", "hello\n");
 *     fixture_emit(&f, EV_FILE_RENAME, 1, TEXT_OF(PATH, "/work/out.txt"), TEXT_OF(TO, "/work/b"));
 *     struct tape *t = fixture_seal(&f, 0);
 */
#pragma once

#include "store/tape.h"
#include "store/writer.h"

#define FIXTURE_WORKSPACE "/work"

struct fixture {
    /* These may be set before fixture_begin. */
    bool own_home; /* use $SANDTAPE_HOME as it is, rather than a scratch store that is removed */
    struct run_start start; /* what is unset gets a default */
    struct writer_options options;
    /* These may be set at any time. */
    int64_t step_ns;    /* the time from one event to the next; 0 for the real clock */
    struct run_end end; /* a status of 0 becomes RUN_EXITED */

    char *scratch;
    struct store *store;
    struct writer *writer;
    struct sink *sink;
    struct tape *tape; /* once it is sealed or abandoned */
    char id[RUN_ID_LEN + 1];
    char citation[CITATION_SIZE];
    int64_t now_ns;
};

/* Only makes the store, and points SANDTAPE_HOME at it. */
void fixture_store(struct fixture *f);
/* Starts a run; `command` is split at spaces. Again after an end, it starts another in the store.
 */
void fixture_begin(struct fixture *f, const char *command);
/* Each ends the run and opens its tape, which the fixture owns until the next begin. */
struct tape *fixture_seal(struct fixture *f, int exit_code);
struct tape *fixture_abandon(struct fixture *f);
void fixture_free(struct fixture *f);

/* Each returns the event's `seq`. A process's pid is its number plus one. */
uint64_t fixture_event(struct fixture *f, struct event *e);
/* process.start, then process.exec of /usr/bin/ and the first word, unless that is a path. */
uint64_t fixture_exec(struct fixture *f, uint32_t process, uint32_t parent, const char *command);
uint64_t fixture_exit(struct fixture *f, uint32_t process, int exit_code);
/* An event of any kind with this content; `path` may be NULL. */
uint64_t fixture_content(struct fixture *f, enum event_kind kind, uint32_t process,
                         const char *path, struct span bytes, enum content_keep keep);
/* A read of a file as it was before the run. */
uint64_t fixture_read(struct fixture *f, uint32_t process, const char *path, const char *text);
/* file.create, then file.write. For a further version, use fixture_content. */
uint64_t fixture_write(struct fixture *f, uint32_t process, const char *path, const char *text);
uint64_t fixture_print(struct fixture *f, enum event_kind stream, const char *text);

#define TEXT_OF(field, text) \
    { \
        FIELD_##field, 0, span_of(text) \
    }
#define BYTES_OF(field, literal) \
    { \
        FIELD_##field, 0, \
        { \
            (literal), sizeof(literal) - 1 \
        } \
    }
#define INT_OF(field, number) \
    { \
        FIELD_##field, (number), \
        { \
            0 \
        } \
    }

/* An event with the values that follow, at least one. */
#define fixture_fail(f, event_kind, event_process, errnum, ...) \
    fixture_event(f, &(struct event){ .kind = (event_kind), \
                                      .result = (errnum), \
                                      .process = (event_process), \
                                      .count = sizeof((struct event_value[]){ __VA_ARGS__ }) / \
                                               sizeof(struct event_value), \
                                      .values = { __VA_ARGS__ } })
#define fixture_emit(f, event_kind, event_process, ...) \
    fixture_fail(f, event_kind, event_process, 0, __VA_ARGS__)

/* Ends the process with the error's text if `rc` is negative. */
void fixture_check(int rc, const struct error *err);
