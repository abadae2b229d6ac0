/* What the recorder learns from the content of files: programs, crashes and packages. */
#pragma once

#include "base/buf.h"
#include "store/sink.h"

/* Files given to an inspector are untrusted, and stay the caller's. */
struct inspector;

struct inspector *inspector_new(struct sink *sink);
void inspector_free(struct inspector *in);

/*
 * Follows `cause`, the event that first read or ran this content. If the file is an ELF program
 * or library, emits program.info.
 */
void inspect_program(struct inspector *in, const struct event *cause, int fd, bool written);

/* Whether a file of this name can tell of an installed package. Cheap. */
bool inspect_is_package_file(struct span path);
/*
 * At the end of the run, for each such file that is new or changed: emits package.install, with
 * the process of `cause`, for what it lists and `before_fd` (-1 for a new file) does not.
 */
void inspect_packages(struct inspector *in, const struct event *cause, struct span path, int fd,
                      int before_fd);

/* An executable mapping of a file. */
struct crash_module {
    const char *path;
    int fd;
    uint64_t start;  /* an address */
    uint64_t offset; /* the file offset that is mapped there */
};

struct crash_snapshot {
    uint64_t registers[17]; /* by x86-64 DWARF number; the last is the instruction pointer */
    uint64_t stack_start;   /* the address of stack.data */
    struct span stack;
    const struct crash_module *modules;
    size_t module_count;
};

/* Appends the backtrace, innermost first, each frame a line of text ended by a NUL. */
void inspect_crash(struct inspector *in, const struct crash_snapshot *crash, struct buf *frames);
