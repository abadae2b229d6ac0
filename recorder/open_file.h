/* The state behind versions.h, shared by the files that implement it. */
#pragma once

#include "recorder/versions.h"

/* Enough of a file's status to notice a change. */
struct stamp {
    int64_t size, mtime_ns;
};

struct open_file {
    int fd;
    struct identity identity;
    uint64_t node_id; /* in the tree; 0 while the file has no name */
    char *label;      /* its last name, or what stands for one */
    bool memfd;
    bool carried; /* over a cut, and not used since */

    /* How its close will be learnt: from the sensor by token, or through inotify. */
    uint64_t token;
    int watch;
    unsigned opens;
    int64_t opened_ns;
    bool closed; /* and kept, because it may be written without a descriptor */
    uint32_t *mappers;
    size_t mapper_count;

    /* Since the last version. */
    bool dirty;
    bool amended;
    bool retimed;
    int64_t *writers;
    size_t writer_count;
    struct actor last_writer;

    bool has_content;
    struct content_ref content;
    bool trust_saved; /* a change since `saved` would show in the stamp */
    struct stamp saved;

    /* For inferring writers. */
    bool infer;
    struct stamp credited;
    struct actor opener;
    uint64_t sensor_inode;
    uint32_t opener_image, processes_before;
};

struct versions {
    struct map by_identity, by_node, by_token, by_watch;
    struct map kept;    /* the closed ones, oldest first */
    struct map carried; /* by name */
    size_t inferring, mapping;
    int inotify_fd;
    int64_t *saved_mtimes; /* by node ID */
    size_t saved_count;
};

struct stamp stamp_of(const struct stat *st);
/* Takes `fd`, and starts from what the tape says the file holds. */
struct open_file *open_file_follow(struct decoder *d, int fd, const struct stat *st,
                                   const struct opening *how);
struct open_file *open_file_find(const struct versions *v, dev_t device, ino_t inode);
void open_file_bind(struct decoder *d, struct open_file *f, struct span path);
void open_file_release(struct versions *v, struct open_file *f);

/* When `closing`, a write of the same bytes is a version too. */
void open_file_save(struct decoder *d, struct open_file *f, bool closing);
/* Goes on following a closed file, which may yet be written without a descriptor. */
void open_file_keep(struct decoder *d, struct open_file *f);
void open_file_add_writer(struct open_file *f, struct actor writer);
/* Credits `writer` if the file has changed since anyone was last credited. */
void open_file_credit(struct open_file *f, struct actor writer);
bool open_file_is_held_by(const struct open_file *f, const struct process *p);

bool open_file_has_no_writer(const struct open_file *f);
/* Arranges to learn of the file's close through inotify. */
void open_file_watch(struct decoder *d, struct open_file *f);
/* Keeps a version; with `last`, no writer is left, and the file may be released. */
void open_file_closed(struct decoder *d, struct open_file *f, bool last);

/* Makes a file that was carried over a cut known to the present record. Accepts any, and NULL. */
void series_adopt(struct decoder *d, struct open_file *f);
void series_forget(struct versions *v, struct open_file *f);
