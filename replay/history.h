/* Everything that happened under one path, and to its files before they got that name. */
#pragma once

#include "store/tape.h"

enum history_action {
    HISTORY_ORIGINAL, /* what it was before the run */
    HISTORY_CREATED,  /* for a regular file, this is its first version */
    HISTORY_WRITTEN,
    HISTORY_MOVED_IN,  /* renamed from `other` */
    HISTORY_MOVED_OUT, /* renamed to `other` */
    HISTORY_LINKED,    /* made as a hard link to `other` */
    HISTORY_MODE,
    HISTORY_EXECUTED,
    HISTORY_READ,
    HISTORY_DELETED,
};

struct history_entry {
    enum history_action action;
    uint64_t seq;
    int64_t time_ns;
    uint32_t process; /* 0 for none */
    uint32_t pid;
    struct span argv; /* of that process at that moment, each ended by a NUL */
    char *path;       /* the file's name in this event, which may be an earlier or a second name */
    char *other;      /* or NULL */
    bool here;        /* the entry says what the path asked about then held, or ceased to hold */
    bool unlinked;    /* the file had no name, and `path` is a label */
    unsigned version; /* from 1 on each entry that brings new content; otherwise 0 */
    uint32_t mode;    /* st_mode */
    bool has_content; /* what the file held just after the event, or just before it went */
    struct content_ref content;
    char *target; /* of a symbolic link, or NULL */
};

/* A zeroed history is empty. It owns all that its entries point to. */
struct history {
    struct history_entry *entries; /* in order, an original first */
    size_t count;
    unsigned versions;
    struct buf *commands; /* what `argv` points into */
    size_t command_count;
};

/*
 * `path` is absolute. No entry means that the tape does not mention it. Costs two passes over the
 * tape, and memory for the tree.
 */
int history_load(struct tape *t, struct span path, struct history *out, struct error *err);
void history_free(struct history *h); /* also serves AUTO */

const char *history_action_name(enum history_action action);
/* The entry with the last content that the path held up to `seq`, even if it is gone by then. */
const struct history_entry *history_last_content(const struct history *h, uint64_t seq);
/* The entry that brought a version; NULL when there is no such number. */
const struct history_entry *history_version(const struct history *h, unsigned version);
