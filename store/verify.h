/* Checks a tape: structure, chain, content, plain tables and seal. It streams. */
#pragma once

#include "store/tape.h"

/* The exit statuses of `sandtape verify`. Of several, altered wins, then untrusted. */
enum verify_verdict {
    VERIFY_COMPLETE = 0,
    VERIFY_ALTERED = 1,
    VERIFY_INCOMPLETE = 3, /* intact, but unsealed or with gaps */
    VERIFY_UNTRUSTED = 4,
};

/* A zeroed struct trusts the keys that the tape's store trusts. */
struct verify_options {
    const struct public_key *keys; /* if there are any, these are trusted instead */
    size_t key_count;
    const struct hash *file; /* look for this content among what the run produced */
    bool skip_shared;        /* leave the store's shared content unread */
    void (*progress)(void *context, uint64_t done, uint64_t total);
    void *context;
};

/* A tombstone. */
struct verify_erasure {
    char *who, *why, *when;
    uint64_t count;
    struct public_key key;
    bool trusted;
};

struct verify_report {
    enum verify_verdict verdict;
    struct strlist problems; /* each says what is altered and where; untrusted; the first 20 */
    bool sealed;
    bool trusted; /* the seal's signer */
    uint64_t events, blocks, gaps;
    uint64_t contents, content_bytes; /* checked against their hashes */
    uint64_t erased;                  /* gone, against a valid tombstone */
    uint64_t shared_missing;          /* system files that this store does not hold */
    struct verify_erasure *erasures;
    size_t erasure_count;
    bool file_asked;
    bool file_is_output; /* it is the whole of standard output */
    /* With `file`: where the run wrote it, or NULL, and whether it was still there at the end. */
    char *file_path;
    uint64_t file_seq;
    bool file_final;
};

/* Whatever is wrong with the tape goes in the report. It fails only if the check cannot be made. */
int verify_tape(struct tape *t, const struct verify_options *options, struct verify_report *out,
                struct error *err);
void verify_report_free(struct verify_report *r); /* accepts a zeroed one; also serves AUTO */

/* The verdict is on the tape alone; a file that the run did not produce makes the status 1. */
bool verify_file_refuted(const struct verify_report *r);
int verify_exit_status(const struct verify_report *r);

const char *verify_verdict_name(enum verify_verdict verdict);
/* `t` is NULL for a tape that did not open. */
json_t *verify_report_json(const struct tape *t, const struct verify_report *r);
