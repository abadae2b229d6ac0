/* What the commands that work on a whole store share. */
#include "cli/review.h"

#include <fcntl.h>
#include <strings.h>

#include "base/io.h"

enum {
    MAX_WARNINGS = 10
};

static void show_progress(void *context, uint64_t done, uint64_t total)
{
    progress_update(&((struct review *)context)->progress, done, total);
}

static void warn_of_damage(void *context, const char *id, const char *problem)
{
    struct review *r = context;

    progress_end(&r->progress);
    if (++r->damaged == MAX_WARNINGS + 1)
        fputs("sandtape: warning: more runs are left out; `sandtape verify --all` names all\n",
              stderr);
    if (r->damaged > MAX_WARNINGS)
        return;
    fprintf(stderr, "sandtape: %swarning:%s run ", print_color(stderr, COLOR_YELLOW),
            print_color(stderr, COLOR_NONE));
    print_safe(stderr, span_of(id));
    fputs(" is left out: ", stderr);
    print_safe(stderr, span_of(problem));
    fputc('\n', stderr);
}

int review_open(struct review *r, const char *progress_label, bool create, struct error *err)
{
    r->progress.label = progress_label;
    r->observer = (struct store_observer){ show_progress, warn_of_damage, r };
    return store_open(create, &r->store, err);
}

void review_close(struct review *r)
{
    progress_end(&r->progress);
    store_free(TAKE(r->store));
}

int review_hash_file(const char *path, struct hash *out, struct error *err)
{
    AUTO(fd_drop)
    int fd =
        strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    ssize_t len = fd < 0 ? error_code(errno) : 1;
    char piece[65536];
    struct hasher h;

    hasher_start(&h);
    while (len > 0 && (len = io_read_full(fd, piece, sizeof(piece))) > 0)
        hasher_add(&h, piece, (size_t)len);
    *out = hasher_finish(&h);
    return len < 0 ? error_set(err, (int)len, "read %s", path) : 0;
}

int review_read_hash(const char *text, struct hash *out, struct error *err)
{
    const char *digits = strncasecmp(text, "sha256:", 7) == 0 ? text + 7 : text;

    digits += strspn(digits, " \t");
    if (hex_decode(span_from(digits, strcspn(digits, " \t\r\n")), out, HASH_BYTES))
        return 0;
    int rc = review_hash_file(text, out, err);

    if (rc == -ENOENT)
        return cli_usage_error(err, "'%s' is neither a SHA-256 of 64 hex digits nor a file", text);
    return rc;
}

int review_collect(const struct cli_args *args, const char *name, struct strlist *out,
                   struct error *err)
{
    for (size_t i = 0; i < args->flag_count; i++) {
        if (strcmp(args->flags[i].name, name) != 0)
            continue;
        if (!*args->flags[i].value)
            return cli_usage_error(err, "--%s cannot be empty", name);
        strlist_add(out, args->flags[i].value);
    }
    return 0;
}
