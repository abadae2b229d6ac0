/* What the commands that work on a whole store share. */
#pragma once

#include "cli/command.h"
#include "cli/print.h"
#include "store/catalog/catalog.h"

/* The store, with progress and warnings about damaged tapes going to stderr. */
struct review {
    struct store *store;
    struct progress progress;
    struct store_observer observer;
    uint64_t damaged;
};

/* AUTO(review_close) struct review r = { 0 }; rc = review_open(&r, "Indexing", false, err); */
int review_open(struct review *r, const char *progress_label, bool create, struct error *err);
void review_close(struct review *r);

/* A `path` of "-" is standard input. */
int review_hash_file(const char *path, struct hash *out, struct error *err);
/* `text` is a SHA-256 in hex, or a file whose content is meant. */
int review_read_hash(const char *text, struct hash *out, struct error *err);
/* Adds the value of each `name` option. An empty one is wrong usage. */
int review_collect(const struct cli_args *args, const char *name, struct strlist *out,
                   struct error *err);

/* `verify --all`. */
int review_verify_all(const struct cli_args *args, struct error *err);
