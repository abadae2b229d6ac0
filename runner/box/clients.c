/* Takes requests. Pause, resume and stop are done at once; the rest wait their turn. */
#include <sys/epoll.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/mem.h"
#include "runner/box/state.h"
#include "runner/endpoint.h"
#include "store/json.h"

enum {
    MAX_WAITING = 128
};

static bool asks(const struct client *c, const char *op)
{
    return span_is(span_of(json_string_value(json_object_get(c->request.body, "op"))), op);
}

static void client_free(struct keeper *k, struct client *c)
{
    epoll_ctl(k->events_fd, EPOLL_CTL_DEL, c->fd, NULL);
    letter_free(&c->request);
    fd_drop(&c->fd);
    free(c);
}

static struct client *take_out(struct keeper *k, size_t index)
{
    struct client *c = k->clients[index];

    memmove(k->clients + index, k->clients + index + 1,
            (--k->client_count - index) * sizeof(struct client *));
    return c;
}

static void answer(struct client *c, int rc, const struct error *err)
{
    letter_send(c->fd, letter_add_error(json_object(), rc, err), NULL);
    c->gone = true;
}

void clients_add(struct keeper *k, int fd)
{
    struct client *c = mem_alloc(sizeof(*c));

    *c = (struct client){ .fd = fd, .request = LETTER_INIT };
    *ARRAY_PUSH(k->clients, k->client_count) = c;
    keeper_watch(k, fd);
}

static int check_peer(const struct keeper *k, const struct client *c, struct error *err)
{
    struct ucred peer;

    if (getsockopt(c->fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) == 0 &&
        (peer.uid == 0 || peer.uid == geteuid()))
        return 0;
    int rc = error_fail(err, EACCES, "the box %s is run by root", k->folder.name);

    error_remedy(err, "Use sudo, or first stop it with `sudo sandtape box stop %s`.",
                 k->folder.name);
    return rc;
}

static void set_paused(struct keeper *k, bool paused)
{
    k->paused = paused;
    if (paused)
        standstill_begin(&k->standstill);
    cut_release(k);
    json_set_int(k->folder.facts, "used_ns", clock_wall_ns());
    keeper_save_facts(k);
}

static void take_request(struct keeper *k, struct client *c)
{
    struct error err = { .text = "" };
    int rc = check_peer(k, c, &err);

    if (rc < 0) {
        answer(c, rc, &err);
    } else if (asks(c, "stop")) {
        k->stopping = k->asked_to_stop = true;
    } else if (k->stopping) {
        return;
    } else if (asks(c, "pause") || asks(c, "resume")) {
        set_paused(k, asks(c, "pause"));
        answer(c, 0, &err);
    } else if (k->client_count > MAX_WAITING) {
        answer(c, error_fail(&err, EBUSY, "%d commands are waiting for the box", MAX_WAITING),
               &err);
    }
}

void clients_attend(struct keeper *k)
{
    struct error err;

    for (int fd; (fd = accept4(k->listen_fd, NULL, NULL, SOCK_CLOEXEC)) >= 0;)
        clients_add(k, fd);
    for (size_t i = 0; i < k->client_count; i++) {
        struct client *c = k->clients[i];

        if (!c->request.body) {
            int rc = letter_receive(c->fd, MSG_DONTWAIT, &c->request);

            c->gone = rc < 0 && rc != -EAGAIN && rc != -EINTR;
            if (rc == 0)
                take_request(k, c);
        } else if (endpoint_ready(c->fd, EPOLLIN)) {
            answer(c, error_fail(&err, ECANCELED, "cancelled while waiting for the box"), &err);
        }
        if (!c->gone && c->request.body && k->paused && !k->stopping && !asks(c, "snapshot")) {
            int rc = error_fail(&err, EBUSY, "the box %s is paused", k->folder.name);

            error_remedy(&err, "`sandtape box resume %s` lets it go on.", k->folder.name);
            answer(c, rc, &err);
        }
        if (c->gone)
            client_free(k, take_out(k, i--));
    }
}

static int take_snapshot(struct keeper *k, const json_t *request, struct error *err)
{
    AUTO(folder_close) struct box_folder snapshot = BOX_FOLDER_INIT;
    const char *name = json_string_value(json_object_get(request, "snapshot")) ?: "";
    int rc = cut_background(k, err);

    cut_release(k);
    if (rc < 0)
        return rc;
    json_t *facts = json_deep_copy(k->folder.facts);

    json_set_bytes(facts, "from", span_of(k->folder.name));
    json_set_int(facts, "created_ns", clock_wall_ns());
    json_object_set(facts, "principal", json_object_get(request, "principal"));
    rc = folder_draft(&k->caller, FOLDER_SNAPSHOT, name, facts, &snapshot, err);
    if (rc < 0)
        return rc;
    AUTO(fd_drop) int files_fd = folder_open_files(&snapshot);

    rc = layer_copy(k->layer, files_fd, err);
    return rc < 0 ? rc : folder_publish(&snapshot, err);
}

bool clients_serve_next(struct keeper *k)
{
    struct error err = { .text = "" };
    size_t next = 0;

    while (next < k->client_count && !k->clients[next]->request.body)
        next++;
    if (next == k->client_count)
        return false;
    struct client *c = take_out(k, next);

    if (asks(c, "exec") || asks(c, "put") || asks(c, "get")) {
        json_t *reply = command_run(k, c);

        /* Whoever reads the command's output sees its end no later than the reply. */
        letter_free(&c->request);
        letter_send(c->fd, reply, NULL);
    } else if (asks(c, "snapshot")) {
        answer(c, take_snapshot(k, c->request.body, &err), &err);
    } else {
        answer(c, error_fail(&err, ENOTSUP, "the box is run by another version of sandtape"), &err);
    }
    client_free(k, c);
    return true;
}

void clients_dismiss(struct keeper *k, int rc, const struct error *err)
{
    while (k->client_count) {
        struct client *c = take_out(k, k->client_count - 1);

        if (!c->request.body)
            letter_receive(c->fd, rc < 0 ? 0 : MSG_DONTWAIT, &c->request);
        if (asks(c, "stop") && k->failure)
            answer(c, k->failure, &k->cause);
        else if (rc < 0 || asks(c, "stop"))
            answer(c, rc, err);
        client_free(k, c);
    }
    free(TAKE(k->clients));
}
