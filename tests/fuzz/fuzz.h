/*
 * What a fuzz target is, and what targets share. A target works in memory or below fuzz_scratch(),
 * and talks only over socket pairs.
 */
#pragma once

#include "base/buf.h"
#include "base/cleanup.h"
#include "base/mem.h"

struct fuzz_target {
    const char *name;
    /* Whether the parser accepted the input. It must accept every seed. */
    bool (*run)(struct span input);
    /* Called once, before any input: gives each seed to fuzz_seed. */
    void (*prepare)(void);
    unsigned brief_runs; /* in `make test` */
};

#define FUZZ_TARGET(target, runs) \
    static const struct fuzz_target target##_target = { #target, run_##target, prepare_##target, \
                                                        runs }; \
    static const struct fuzz_target *const target##_entry \
        __attribute__((used, section("fuzz_targets"))) = &target##_target

/* A property that holds for every input. */
#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition, ""))
/* The same for a call that may use `err`, which this declares. */
#define REQUIRE_OK(call) \
    do { \
        struct error err = { 0 }; \
        if ((call) < 0) \
            fuzz_fail(__FILE__, __LINE__, #call, err.text); \
    } while (0)

__attribute__((noreturn)) void fuzz_fail(const char *file, int line, const char *what,
                                         const char *detail);

void fuzz_seed(struct span input);
#define SEED(literal) fuzz_seed(span_from(literal, sizeof(literal) - 1))

/* Takes the next part of an input that has several, with FUZZ_BREAK between them. */
#define FUZZ_BREAK "\n~~~~\n"
struct span fuzz_part(struct span *rest);
/* Takes a few bytes, as a network might deliver them. How many depends on the input alone. */
struct span fuzz_piece(struct span *rest);
/* Takes the next word; an empty one at the end. */
struct span fuzz_word(struct span *rest);
int64_t fuzz_number(struct span word); /* in C's notation; 0 if it is none */
/* Appends `text` with each `mark` replaced. */
void fuzz_substitute(struct buf *out, struct span text, const char *mark, const char *value);

bool fuzz_contains(struct span text, const char *part);
bool fuzz_is_safe(struct span text, const char *controls); /* UTF-8, with no controls but these */
bool fuzz_is_json(struct span text);
void fuzz_collect(int fd, struct buf *out); /* appends what a socket has now */

/* A folder that is removed at the end. It is also TMPDIR, and holds SANDTAPE_HOME. */
const char *fuzz_scratch(void);
int fuzz_fresh_folder(const char *name); /* opens an empty one in it */
void fuzz_put_file(int dir_fd, const char *name, struct span content);
int fuzz_memfd(struct span content);

/* A folder for hostile links to aim at. Nothing may change in it; the driver checks that. */
#define FUZZ_OUTSIDE "/proc/self/fd/99"
enum {
    FUZZ_OUTSIDE_FD = 99
};
