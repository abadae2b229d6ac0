/*
 * Where boxes and snapshots lie in the store: boxes/SCOPE/NAME and snapshots/SCOPE/NAME hold
 *     box.json   what it is; while it runs, only its keeper writes this
 *     files/     its layer
 *     lock       held by its keeper, and by whoever removes it
 *     socket     to the keeper
 * Each is made under a hidden name and removed under one, so that none is ever seen in part.
 */
#pragma once

#include "runner/box/box.h"

enum folder_kind {
    FOLDER_BOX,
    FOLDER_SNAPSHOT,
};

struct box_folder {
    enum folder_kind kind;
    int shelf_fd; /* holds the scope's boxes, or its snapshots */
    int fd;
    char name[BOX_NAME_MAX + 1];
    char draft[32]; /* its hidden name, until it is published */
    json_t *facts;  /* box.json */
};

#define BOX_FOLDER_INIT \
    { \
        .shelf_fd = -1, .fd = -1 \
    }

/* A box that has expired and has no keeper is removed instead. */
int folder_open(const struct box_caller *caller, enum folder_kind kind, const char *name,
                struct box_folder *out, struct error *err);
/* An empty one, with `files` in it. Takes `facts`. */
int folder_draft(const struct box_caller *caller, enum folder_kind kind, const char *name,
                 json_t *facts, struct box_folder *out, struct error *err);
int folder_publish(struct box_folder *f, struct error *err);
void folder_close(struct box_folder *f); /* also serves AUTO; removes a draft */
/* The names on the shelf, sorted. */
void folder_list(const struct box_caller *caller, enum folder_kind kind, struct strlist *names);

int folder_read_facts(struct box_folder *f, struct error *err);
int folder_write_facts(const struct box_folder *f, struct error *err);
const char *folder_text(const struct box_folder *f, const char *key); /* NULL when absent */
int64_t folder_number(const struct box_folder *f, const char *key);
int64_t folder_expiry_ns(const struct box_folder *f); /* since the epoch; INT64_MAX for never */

int folder_open_files(const struct box_folder *f);
/* A descriptor that holds the lock; -EAGAIN if another does, -ENOENT if the folder is removed. */
int folder_lock(const struct box_folder *f);
/* A socket that listens for, or is connected to, the keeper; or a negative errno. */
int folder_socket(const struct box_folder *f, bool listening);
/* Hold the lock. */
int folder_remove(const struct box_folder *f, struct error *err);
