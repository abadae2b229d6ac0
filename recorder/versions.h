/*
 * Keeps the versions of files that the job writes. The recorder holds each such file open, and
 * copies it when its last writer closes it, or before it is next opened or cut short.
 */
#pragma once

#include "recorder/decoding.h"

/* A file that may hold bytes which are in no version yet. */
struct open_file;

struct versions *versions_new(void);
void versions_free(struct versions *v);

/* How the job came to write a file. */
struct opening {
    struct span path; /* its name, or a label */
    bool unlinked;
    bool emptied; /* made or truncated by the open */
    bool memfd;
};

/* Starts to follow the file of the record, and takes its descriptor. */
void versions_open(struct decoder *d, struct record *r, const struct process *p,
                   const struct opening *how);
/* Keeps one version of the file at `path`, changed without being opened. `r` may hold it. */
void versions_changed(struct decoder *d, struct record *r, struct span path, bool amended);

/* The followed file that the record describes, or that has this name; NULL if there is none. */
struct open_file *versions_find(struct decoder *d, const struct record *r);
struct open_file *versions_find_path(struct decoder *d, struct span path);
struct open_file *versions_find_label(struct decoder *d, struct span label);
int versions_fd(const struct open_file *f);
/* Sets `out` to the file's name; false, and its label, when it has none. */
bool versions_name(struct decoder *d, const struct open_file *f, struct buf *out);
/* Makes the present content a version if it is new, and gives the latest; false if unknown. */
bool versions_save(struct decoder *d, struct open_file *f, struct content_ref *out);

/* What the job did to a followed file. */
void versions_named(struct decoder *d, struct open_file *f, struct span path);
void versions_unnaming(struct decoder *d, struct span path);
void versions_resized(struct decoder *d, struct open_file *f, bool emptied);
void versions_retimed(struct open_file *f, const struct process *p);
void versions_wrote(struct decoder *d, const struct record *r);
void versions_mapped(struct decoder *d, const struct record *r);
void versions_closed(struct decoder *d, const struct record *r);
/* The process's mappings are gone, through an exec or its exit. */
void versions_unmap(struct decoder *d, const struct process *p, bool exited);

void versions_before_call(struct decoder *d, struct record *r);
void versions_before_open(struct decoder *d, dev_t device, ino_t inode);
void versions_take_closes(struct decoder *d, const struct process *stopped);
void versions_infer_writes(struct decoder *d, const struct process *p);
void versions_save_all(struct decoder *d);
void versions_close_all(struct decoder *d);

/* Whether the file still has the modification time that its last version had. */
bool versions_is_current(const struct versions *v, uint64_t node_id, const struct stat *st);
