/* The broker's HTTP server and routes, over a socket pair. Its launcher starts nothing. */
#include <event2/event.h>
#include <sys/socket.h>

#include "broker/api/api.h"
#include "broker/http/private.h"
#include "broker/runtime.h"
#include "store/json.h"
#include "store/key.h"
#include "tests/fuzz/fuzz.h"

#define PRIVATE "the other tenant's data"
#define HEAD " HTTP/1.1\r\nAuthorization: Bearer TOKEN\r\n"
#define CHUNKED HEAD "Transfer-Encoding: chunked\r\n\r\n"

enum {
    INPUTS_PER_STORE = 500
};

static struct broker_config config;
static struct api api;
static char token[TOKEN_SECRET_SIZE];
static char job_id[ID_SIZE], input_id[ID_SIZE], foreign_id[ID_SIZE];

static int start_nothing(struct launcher *l, const char *id, const json_t *order, struct error *err)
{
    (void)l, (void)id, (void)order;
    return error_fail(err, ENOSYS, "nothing is run here");
}

static const struct launcher_ops launcher_ops = { .start = start_nothing };
static struct launcher launcher = { .ops = &launcher_ops };

static void settle(int fd, struct buf *replies)
{
    for (size_t before = SIZE_MAX; before != replies->len || !LIST_EMPTY(&api.server->feeds);) {
        before = replies->len;
        if (!LIST_EMPTY(&api.server->feeds))
            usleep(100);
        event_base_loop(api.base, EVLOOP_NONBLOCK);
        fuzz_collect(fd, replies);
    }
}

/* In a request, TOKEN, JOB, INPUT and FOREIGN stand for what differs in each store. */
static void converse(struct span requests, struct buf *replies)
{
    const char *const marks[][2] = {
        { "TOKEN", token }, { "JOB", job_id }, { "INPUT", input_id }, { "FOREIGN", foreign_id }
    };
    AUTO(buf_free) struct buf text = { 0 };
    int ends[2];

    buf_add_span(&text, requests);
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        struct buf next = { 0 };

        fuzz_substitute(&next, buf_span(&text), marks[i][0], marks[i][1]);
        buf_free(&text);
        text = next;
    }
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    connection_open(api.server, ends[1], false);
    for (struct span rest = buf_span(&text); rest.len;) {
        struct span piece = fuzz_piece(&rest);

        send(ends[0], piece.data, piece.len, 0);
        settle(ends[0], replies);
    }
    close(ends[0]);
    while (api.server->counts.connections)
        event_base_loop(api.base, EVLOOP_ONCE);
}

static void post(const char *target, const char *body, char id[ID_SIZE])
{
    AUTO(mem_drop)
    char *request =
        mem_printf("POST %s" HEAD "Content-Length: %zu\r\n\r\n%s", target, strlen(body), body);
    AUTO(buf_free) struct buf reply = { 0 };

    converse(span_of(request), &reply);
    const char *location = strstr(buf_text(&reply), "\r\nLocation: ");

    if (!location)
        fuzz_fail(__FILE__, __LINE__, "the request is taken", buf_text(&reply));
    memcpy(id, strchr(location + 2, '\r') - RUN_ID_LEN, RUN_ID_LEN);
}

static void add_tenant(const char *name)
{
    struct tenant tenant = { .concurrency = 1, .queue = 100, .cpu_period_ns = 1 };
    struct token t = { .principal = "client", .role = ROLE_APPROVE };

    snprintf(tenant.name, sizeof(tenant.name), "%s", name);
    snprintf(t.tenant, sizeof(t.tenant), "%s", name);
    REQUIRE_OK(tenant_put(api.db, &tenant, &err));
    REQUIRE_OK(token_create(api.db, &t, token, &err));
    REQUIRE_OK(runtime_grant(api.db, "sh", name, true, &err));
}

static void open_store(void)
{
    static char *const command[] = { "sh", "main.sh", NULL };
    AUTO(json_drop) json_t *runtime = NULL;
    AUTO(key_drop) struct key *key = NULL;

    scheduler_free(api.scheduler);
    broker_db_free(api.db);
    store_free(api.store);
    close(fuzz_fresh_folder("store"));
    REQUIRE_OK(store_open(true, &api.store, &err));
    REQUIRE_OK(key_open(api.store, &key, &err));
    REQUIRE_OK(broker_db_open(api.store, &api.db, &err));
    struct scheduler_options options = { .store = api.store,
                                         .db = api.db,
                                         .config = &config,
                                         .launcher = &launcher,
                                         .on_ended = api_job_ended,
                                         .context = &api };

    REQUIRE_OK(scheduler_open(&options, &api.scheduler, &err));
    REQUIRE_OK(runtime_define(&(struct runtime_options){ .file = "main.sh", .run.argv = command },
                              &runtime, &err));
    REQUIRE_OK(runtime_put(api.db, "sh", runtime, &err));
    add_tenant("other");
    post("/inputs?name=a", PRIVATE, foreign_id);
    add_tenant("client");
    post("/inputs?name=a", "data", input_id);
    post("/jobs", "{\"runtime\":\"sh\",\"code\":\"true\"}", job_id);
}

static bool run_broker_http(struct span input)
{
    static unsigned inputs;
    AUTO(buf_free) struct buf replies = { 0 };

    if (inputs++ % INPUTS_PER_STORE == 0)
        open_store();
    converse(input, &replies);
    struct span all = buf_span(&replies);

    REQUIRE(all.len == 0 || span_starts(all, "HTTP/1.1 "));
    REQUIRE(api.server->counts.replies[500] == 0 && LIST_EMPTY(&api.calls));
    REQUIRE(!fuzz_contains(all, PRIVATE) && !fuzz_contains(all, fuzz_scratch()));
    return span_starts(all, "HTTP/1.1 2") || span_starts(all, "HTTP/1.1 100");
}

static void prepare_broker_http(void)
{
    struct http_handler handler = api_handler(&api);

    broker_config_init(&config);
    config.request_bytes = config.input_bytes = 1024;
    api.config = &config;
    api.base = event_base_new();
    api.server = http_server_new(
        api.base, &handler,
        &(struct http_limits){ .max_connections = 1, .timeout_ns = config.client_timeout_ns });
    SEED("HEAD /health HTTP/1.1\r\n\r\nGET /tenant" HEAD "\r\nGET /metrics" HEAD "\r\n");
    SEED("POST /inputs?name=d%2Fa.csv" HEAD "Expect: 100-continue\r\nContent-Length: 3\r\n\r\nabc"
         "GET /inputs?limit=1&cursor=INPUT" HEAD "\r\n");
    SEED("GET /inputs/INPUT/content" HEAD "\r\nGET /inputs/FOREIGN/content" HEAD "\r\n");
    SEED("POST /jobs?wait=0" HEAD "Idempotency-Key: \"k\\\"1\"\r\n"
         "traceparent: 00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01\r\n"
         "Content-Length: 79\r\n\r\n"
         "{\"runtime\":\"sh\",\"code\":\"x\",\"input_ids\":[\"INPUT\"],\"labels\":{\"a\":\"b\"}}");
    SEED("GET /jobs?status=failed" HEAD "\r\nGET /jobs/JOB/code" HEAD "\r\n"
         "GET /jobs/JOB/events?kind=io,net&after=1" HEAD "\r\n");
    SEED("GET /jobs/JOB" HEAD "\r\nGET /jobs/JOB/artifacts/a/b" HEAD "\r\n"
         "POST /jobs/JOB/deny" CHUNKED "e\r\n{\"reason\":\"x\"}\r\n0\r\n\r\n"
         "POST /boxes" CHUNKED "1b\r\n{\"name\":\"b\",\"runtime\":\"sh\"}\r\n0\r\n\r\n");
}

FUZZ_TARGET(broker_http, 300);
