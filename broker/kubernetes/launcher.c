/*
 * Each job still has a process on this machine, from the local launcher, which writes its tape.
 * That process runs nothing of the job: for each of its runs it asks here for a pod.
 */
#include "broker/launcher.h"

#include <fcntl.h>
#include <openssl/hmac.h>
#include <sys/random.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "broker/kubernetes/door.h"
#include "broker/kubernetes/fleet.h"
#include "runner/box/letter.h"
#include "store/json.h"

#define SECRET_NAME "broker/workers.secret"

enum {
    LABEL_BYTES = 8
};

struct kubernetes_launcher {
    struct launcher launcher;
    const struct kubernetes_settings *settings;
    struct launcher *local;
    struct hash secret;
    char label[2 * LABEL_BYTES + 1];
    struct cluster_access access;
    struct cluster_client *client;
    struct fleet *fleet;
    struct door *door;
    int desk_fds[2];
    struct event *letter_came;
};

static struct kubernetes_launcher *self(void *launcher)
{
    return launcher;
}

/* Derived and not drawn, so that the next broker knows the tokens of the Jobs that it finds. */
static struct hash token_of(void *launcher, const char *run)
{
    struct hash token;

    if (!HMAC(EVP_sha256(), &self(launcher)->secret, HASH_BYTES, (const unsigned char *)run,
              strlen(run), token.bytes, NULL))
        abort();
    return token;
}

static int load_secret(struct store *store, struct hash *out, struct error *err)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(mem_drop) char *path = store_file(store, SECRET_NAME);
    AUTO(buf_free) struct buf bytes = { 0 };
    int rc = io_read_file(AT_FDCWD, path, sizeof(*out), &bytes);

    if (rc == -ENOENT && getrandom(out, sizeof(*out), 0) == sizeof(*out))
        return store_put_file(store, SECRET_NAME, span_from(out, sizeof(*out)), false, err);
    if (rc < 0 || bytes.len != sizeof(*out)) {
        rc = error_set(err, rc ?: EBADMSG, "read %s", path);
        error_remedy(err, "Remove it to have a new one made.");
        return rc;
    }
    memcpy(out, bytes.data, bytes.len);
    return 0;
}

static enum line_answer admit(void *launcher, const char *run, int port_fd)
{
    return fleet_admit(self(launcher)->fleet, run, port_fd);
}

static void on_letter(int fd, short what, void *launcher)
{
    AUTO(letter_free) struct letter letter = LETTER_INIT;

    (void)what;
    if (letter_receive(fd, MSG_DONTWAIT, &letter) == 0 && letter.stdio[0] >= 0)
        fleet_add(self(launcher)->fleet, letter.body, fd_take(&letter.stdio[0]));
}

static void on_report(void *launcher, const char *id, const json_t *report)
{
    struct launcher *l = launcher;

    l->on_report(l->context, id, report);
}

static int start(struct launcher *launcher, const char *id, const json_t *order, struct error *err)
{
    struct kubernetes_launcher *k = self(launcher);
    AUTO(json_drop) json_t *ours = json_copy((json_t *)order);
    json_t *pods = json_object();

    json_set_int(pods, "memory_bytes", k->settings->memory_bytes);
    json_set_int(pods, "disk_bytes", k->settings->disk_bytes);
    json_set_int(pods, "silence_ms", k->settings->silence_ns / NS_PER_MS);
    json_object_set_new(ours, "pods", pods);
    return k->local->ops->start(k->local, id, ours, err);
}

/* The run ends, and so gives up its pod. */
static void cancel(struct launcher *launcher, const char *id)
{
    self(launcher)->local->ops->cancel(self(launcher)->local, id);
}

static void release(struct launcher *launcher)
{
    struct kubernetes_launcher *k = self(launcher);

    if (k->local)
        k->local->ops->free(k->local);
    door_free(k->door);
    fleet_free(k->fleet);
    cluster_client_free(k->client);
    cluster_access_free(&k->access);
    if (k->letter_came)
        event_free(k->letter_came);
    fd_drop(&k->desk_fds[0]);
    fd_drop(&k->desk_fds[1]);
    free(k);
}

static int open_parts(struct kubernetes_launcher *k, const struct launcher_site *site,
                      struct buf *greeting, struct error *err)
{
    const struct door_spec door = { site->base, k->settings->worker_listen, token_of, admit, k };
    int rc = cluster_access_find(k->settings, &k->access, err);

    if (rc < 0 || (rc = cluster_client_open(site->base, &k->access, &k->client, err)) < 0 ||
        (rc = load_secret(site->store, &k->secret, err)) < 0)
        return rc;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, k->desk_fds) < 0)
        return error_set(err, errno, "make a channel for the workers");
    buf_add_text(greeting, "workers connect to ");
    if ((rc = door_open(&door, greeting, &k->door, err)) < 0)
        return rc;
    buf_add_char(greeting, '\n');
    return local_launcher_open(site, k->desk_fds[1], &k->local, err);
}

int kubernetes_launcher_open(const struct launcher_site *site,
                             const struct kubernetes_settings *settings, struct buf *greeting,
                             struct launcher **out, struct error *err)
{
    static const struct launcher_ops ops = { start, cancel, release };
    struct kubernetes_launcher *k = mem_alloc(sizeof(*k));

    *k = (struct kubernetes_launcher){ .launcher.ops = &ops,
                                       .settings = settings,
                                       .desk_fds = { -1, -1 } };
    int rc = open_parts(k, site, greeting, err);

    if (rc < 0) {
        release(&k->launcher);
        return rc;
    }
    struct hash label = token_of(k, "label"); /* which is no run's ID */

    hex_encode(&label, LABEL_BYTES, k->label);
    k->local->on_report = on_report;
    k->local->context = k;
    k->fleet =
        fleet_new(&(struct fleet_spec){ site->base, site->store, site->db, settings,
                                        k->access.namespace, k->client, k->label, token_of, k });
    k->letter_came = event_new(site->base, k->desk_fds[0], EV_READ | EV_PERSIST, on_letter, k);
    event_add(k->letter_came, NULL);
    *out = &k->launcher;
    return 0;
}
