/*
 * Files into and out of a tenant's box. Each copy is a run, and a download is read from that run's
 * tape: so it is what its citation says, secrets are redacted, and a slow client holds up no box.
 */
#include "base/mem.h"
#include "base/units.h"
#include "broker/api/routes.h"
#include "broker/reference.h"
#include "replay/contents.h"
#include "runner/box/box.h"

struct copy {
    struct token token;
    struct box_caller caller;
    char *principal, *box, *path;
    int fd;            /* what is put */
    int64_t max_bytes; /* of what is got */
    struct run_outcome outcome;
};

static void copy_free(void *copy)
{
    struct copy *p = copy;

    fd_drop(&p->fd);
    free(p->principal);
    free(p->box);
    free(p->path);
    free(p);
}

static void start_copy(struct call *c, struct copy how,
                       int (*write)(struct feed *f, void *copy, struct error *err))
{
    struct copy *p = (struct copy *)mem_dup(&how, sizeof(how));

    p->token = c->token;
    p->principal = mem_printf("%s/%s", c->token.tenant, c->token.principal);
    p->caller = (struct box_caller){ c->api->store, p->token.tenant, p->principal };
    p->box = mem_strdup(c->id);
    p->path = mem_strdup(c->rest);
    reply_feed(c->request, &(struct feed_source){ write, copy_free, p });
}

/* Gives the box's runtime. */
static bool may_copy(struct call *c, struct runtime_list *granted)
{
    AUTO(json_drop) json_t *box = call_box(c);
    const char *fault = stage_path_fault(span_of(c->rest + (c->rest[0] == '/')));

    if (box && fault)
        reply_problem(c->request, PROBLEM_INVALID, "the path '%.200s' %s", c->rest, fault);
    return box && !fault && runtime_find_granted(c, member_text(box, "runtime"), true, granted) &&
           call_admit(c, 0, &(struct tenant){ 0 });
}

static int refuse(struct feed *f, const struct copy *p, int rc)
{
    int cause = rc == -EIO && p->outcome.status == RUN_EXITED ? p->outcome.exit_status : 0;

    if (rc == -EISDIR)
        cause = EISDIR;
    if (rc == -EIO && !cause && p->outcome.citation[0])
        return feed_problem(f, PROBLEM_CONFLICT,
                            "the box stopped, or the copy met one of its limits");
    if (!cause)
        return feed_box_failure(f, rc);
    AUTO(mem_drop) char *detail = mem_printf("in the box: %.200s: %s", p->path, strerror(cause));

    return feed_problem(f, cause == ENOENT ? PROBLEM_NOT_FOUND : PROBLEM_INVALID, detail);
}

static int put(struct feed *f, void *copy, struct error *err)
{
    struct copy *p = copy;
    int rc = box_put_file(&p->caller, p->box, p->path, p->fd, &p->outcome, err);

    if (rc < 0)
        return refuse(f, p, rc);
    return feed_json(f, 200,
                     json_pack("{ss ss so}", "path", p->path, "citation", p->outcome.citation,
                               "tape", json_sprintf("/tapes/%s", p->outcome.id)));
}

void begin_box_file(struct call *c)
{
    AUTO(runtime_list_free) struct runtime_list granted = { 0 };

    if (may_copy(c, &granted))
        upload_begin(c, c->rest + (c->rest[0] == '/'));
}

void put_box_file(struct call *c)
{
    struct error err = { 0 };
    int fd = upload_open(c->upload, &err);

    if (call_ok(c, fd, &err))
        start_copy(c, (struct copy){ .fd = fd }, put);
}

/* The copy is the one new process without a parent, and reads one file. 1 if that has content. */
static int find_read(struct tape *tape, struct content_ref *out, struct error *err)
{
    AUTO(tape_cursor_drop) struct tape_cursor *cursor = NULL;
    uint32_t copier = 0;
    struct event e;
    int rc = tape_events(tape, 0, &cursor, err);

    if (rc < 0)
        return rc;
    tape_cursor_only(cursor, EVENT_BIT(EV_PROCESS_START) | EVENT_BIT(EV_FILE_READ));
    while ((rc = tape_next(cursor, &e, err)) > 0) {
        if (e.kind == EV_FILE_READ && copier && e.process == copier)
            return event_content(&e, out);
        if (e.kind == EV_PROCESS_START && !copier && !event_int(&e, FIELD_PARENT) &&
            !event_has(&e, FIELD_INFERRED))
            copier = e.process;
    }
    return rc;
}

static int get(struct feed *f, void *copy, struct error *err)
{
    struct copy *p = copy;
    AUTO(tape_drop) struct tape *tape = NULL;
    struct content_ref content;
    int rc = box_record_file(&p->caller, p->box, p->path, (uint64_t)p->max_bytes, &p->outcome, err);

    if (rc == -EFBIG) {
        AUTO(mem_drop)
        char *detail =
            mem_printf("the runtime allows a file of at most %s", format_size(p->max_bytes).text);

        return feed_problem(f, PROBLEM_INVALID, detail);
    }
    if (rc < 0)
        return refuse(f, p, rc);
    if ((rc = tape_open(p->caller.store, p->outcome.id, &tape, err)) < 0 ||
        (rc = find_read(tape, &content, err)) < 0)
        return rc;
    if (rc == 0 || contents_absence(tape, &content))
        return feed_problem(f, PROBLEM_INVALID,
                            "the content of that file is not recorded; if it is a system file, "
                            "copy it to /tmp first");
    feed_header(f, "Sandtape-Citation", p->outcome.citation);
    rc = feed_begin(f, 200, "application/octet-stream", content.size);
    return rc < 0 ? rc : contents_stream(tape, &content, feed_write, f, err);
}

void get_box_file(struct call *c)
{
    AUTO(runtime_list_free) struct runtime_list granted = { 0 };

    if (!may_copy(c, &granted))
        return;
    call_attach(c, c->rest);
    start_copy(
        c,
        (struct copy){ .fd = -1,
                       .max_bytes = member_int(granted.items[0].definition, "artifact_bytes") },
        get);
}

/* The keeper seals whose box it is; nothing that a caller sends can say so. */
static int write_tape(struct feed *f, void *copy, struct error *err)
{
    struct copy *p = copy;
    AUTO(tape_drop) struct tape *tape = NULL;
    const struct run_start *start =
        reference_open(p->caller.store, p->box, &tape, NULL) == 0 ? tape_start(tape) : NULL;

    if (!start ||
        strcmp(member_text(json_object_get(start->details, "box"), "scope"), p->token.tenant) != 0)
        return feed_problem(f, PROBLEM_NOT_FOUND, "no box of the tenant has such a tape");
    AUTO(fd_drop) int fd = broker_tape_file(p->caller.store, start->id, err);

    return fd < 0 ? fd : feed_file(f, fd, "application/vnd.sqlite3", err);
}

void get_box_tape(struct call *c)
{
    char id[RUN_ID_LEN + 1] = "";

    reference_id(span_of(c->id), id, NULL);

    AUTO(mem_drop) char *name = mem_printf("%s.tape", id);

    call_attach(c, name);
    start_copy(c, (struct copy){ .fd = -1 }, write_tape);
}
