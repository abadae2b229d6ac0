/*
 * A box's tapes, one after another, each with the citation of the one before as its parent. When
 * something is recorded while no command has a tape, a background tape starts by itself.
 */
#pragma once

#include "runner/box/box.h"

struct reel;

struct reel_spec {
    struct box_caller caller;
    const struct run_start *background; /* how a background tape starts; copied */
    const struct replacer *secrets;
    uint64_t content_budget_bytes;
    const char *last; /* a citation, or NULL */
    int folder_fd;    /* for nameless files */
};

struct reel *reel_new(const struct reel_spec *spec);
void reel_free(struct reel *r); /* accepts NULL; an open tape is left interrupted */

/* For the recorder and the keeper, who have no content open when a tape is sealed. */
struct redactor *reel_redactor(struct reel *r);
struct sink *reel_gateway_sink(struct reel *r);

/* A copy of the background's start, to be changed for a command. */
struct run_start reel_start(const struct reel *r);
/* Starts a command's tape, and fills in `start->id`. */
int reel_begin(struct reel *r, struct run_start *start, struct error *err);
bool reel_is_open(struct reel *r);
/* Seals the open tape, if there is one. Raises the peak in `end` to what its processes reported. */
int reel_seal(struct reel *r, struct run_end *end, struct error *err);

const char *reel_last(const struct reel *r); /* the citation of the last one sealed, or "" */
/* Fails once a tape could not be made or written. */
int reel_check(struct reel *r, struct error *err);
