/* Uploads go to disk as they come, and become inputs only when they are whole. */
#include <strings.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "base/units.h"
#include "broker/api/routes.h"

struct upload {
    struct store *store;
    struct tenant tenant;
    struct input input;
    struct hasher hasher;
    int64_t max_bytes;
    int fd;
    bool kept;
};

static json_t *input_view(const struct input *in)
{
    return json_pack("{ss ss sI ss so so}", "id", in->id, "name", in->name, "size",
                     (json_int_t)in->size, "sha256", in->sha256, "principal",
                     json_sprintf("%s/%s", in->tenant, in->principal), "created",
                     json_time(in->created_ns));
}

int64_t upload_reserved_bytes(const struct upload *u)
{
    return u->max_bytes + INPUT_OVERHEAD_BYTES;
}

void upload_free(void *upload)
{
    struct upload *u = upload;

    if (!u)
        return;
    if (u->fd >= 0 && !u->kept)
        input_file_remove(u->store, u->input.id);
    fd_drop(&u->fd);
    free(u);
}

static void refuse_size(struct call *c, const struct tenant *t, uint64_t bytes)
{
    if (bytes > (uint64_t)c->api->config->input_bytes)
        reply_problem(c->request, PROBLEM_TOO_LARGE, "an upload may have at most %s",
                      format_size(c->api->config->input_bytes).text);
    else
        call_refuse_storage(c, t);
}

static bool is_plain_upload(struct call *c, const char *name)
{
    const char *type = http_fields_get(c->request->headers, "Content-Type");
    const char *fault = stage_path_fault(span_of(name));

    if ((type && strncasecmp(type, "multipart/", 10) == 0) ||
        http_fields_get(c->request->headers, "Content-Encoding"))
        reply_problem(c->request, PROBLEM_MEDIA_TYPE,
                      "send the file's own bytes, as curl's --data-binary @FILE does");
    else if (!name)
        reply_problem(c->request, PROBLEM_INVALID, "name the file, as in /inputs?name=data.csv");
    else if (fault)
        reply_problem(c->request, PROBLEM_INVALID, "the name '%.200s' %s", name, fault);
    return !reply_begun(c->request);
}

void upload_begin(struct call *c, const char *name)
{
    uint64_t length = c->request->length;
    struct error err = { 0 };
    struct tenant t;

    if (!is_plain_upload(c, name) ||
        !call_ok(c, tenant_get(c->api->db, c->token.tenant, &t, &err), &err))
        return;
    int64_t room =
        MIN(c->api->config->input_bytes, call_storage_left(c, &t) - INPUT_OVERHEAD_BYTES);

    if (room < 0 || (length != UINT64_MAX && length > (uint64_t)room)) {
        refuse_size(c, &t, length == UINT64_MAX ? 0 : length);
        return;
    }
    struct upload *u = c->upload = mem_alloc(sizeof(*u));

    u->store = c->api->store;
    u->tenant = t;
    u->max_bytes = (int64_t)MIN(length, (uint64_t)room);
    hasher_start(&u->hasher);
    run_id_make(u->input.id);
    memcpy(u->input.tenant, c->token.tenant, NAME_SIZE);
    memcpy(u->input.principal, c->token.principal, NAME_SIZE);
    snprintf(u->input.name, sizeof(u->input.name), "%s", name);
    u->fd = input_file_create(u->store, u->input.id, &err);
    call_ok(c, u->fd, &err);
}

void begin_input(struct call *c)
{
    upload_begin(c, call_parameter(c, "name"));
}

int upload_open(const struct upload *u, struct error *err)
{
    return input_file_open(u->store, u->input.id, err);
}

void upload_add(struct call *c, struct span piece)
{
    struct upload *u = c->upload;
    struct error err = { 0 };

    u->input.size += (int64_t)piece.len;
    if (u->input.size > u->max_bytes) {
        refuse_size(c, &u->tenant, u->input.size);
        return;
    }
    hasher_add(&u->hasher, piece.data, piece.len);
    int rc = io_write_all(u->fd, piece.data, piece.len);

    if (rc < 0)
        call_ok(c, store_error(u->store, rc, &err), &err);
}

/* On a thread, since syncing a large file takes long. */
static int keep_upload(struct feed *f, void *upload, struct error *err)
{
    struct upload *u = upload;
    AUTO(broker_db_drop) struct broker_db *db = NULL;
    struct hash sha256 = hasher_finish(&u->hasher);
    int rc = input_file_sync(u->store, u->fd, err);

    hex_encode(sha256.bytes, HASH_BYTES, u->input.sha256);
    u->input.created_ns = clock_wall_ns();
    if (rc < 0 || (rc = broker_db_open(u->store, &db, err)) < 0 ||
        (rc = input_add(db, &u->input, err)) < 0)
        return rc;
    u->kept = true;
    return feed_json(f, 201, input_view(&u->input));
}

void post_input(struct call *c)
{
    struct upload *whole = (struct upload *)mem_dup(c->upload, sizeof(*whole));

    /* The call keeps the reservation, and the thread takes the file. */
    c->upload->fd = -1;
    c->upload->max_bytes = whole->input.size;
    reply_header(c->request, "Location", "/inputs/%s", whole->input.id);
    reply_feed(c->request, &(struct feed_source){ keep_upload, upload_free, whole });
}

void get_inputs(struct call *c)
{
    AUTO(input_list_free) struct input_list list = { 0 };
    struct error err = { 0 };
    struct page page;

    if (!call_page(c, false, &page))
        return;
    int rc =
        input_list(c->api->db, c->token.tenant, page.before_seq, (int)page.limit + 1, &list, &err);

    if (!call_ok(c, rc, &err))
        return;
    json_t *items = json_array();

    for (size_t i = 0; i < list.count; i++)
        json_array_append_new(items, input_view(&list.items[i]));
    call_reply_page(c, "inputs", items, &page);
}

void get_input(struct call *c)
{
    reply_json(c->request, 200, input_view(&c->input));
}

static int send_content(struct feed *f, void *fd, struct error *err)
{
    return feed_file(f, *(int *)fd, "application/octet-stream", err);
}

static void close_content(void *fd)
{
    fd_drop(fd);
    free(fd);
}

void get_input_content(struct call *c)
{
    struct error err = { 0 };
    int fd = input_file_open(c->api->store, c->input.id, &err);

    if (!call_ok(c, fd, &err))
        return;
    call_attach(c, c->input.name);
    reply_feed(c->request,
               &(struct feed_source){ send_content, close_content, mem_dup(&fd, sizeof(fd)) });
}

void delete_input(struct call *c)
{
    struct error err = { 0 };
    int rc = input_remove(c->api->db, &c->input, &err);

    if (rc == -EBUSY)
        reply_problem(c->request, PROBLEM_CONFLICT, "%s", err.text);
    else if (call_ok(c, rc, &err))
        reply_bytes(c->request, 204, NULL, span_of(""));
}
