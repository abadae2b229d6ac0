/* What a guest or a pod sends: frames, events, content, tunnels and its claims. */
#include <sys/socket.h>

#include "recorder/answers.h"
#include "recorder/redact.h"
#include "runner/microvm/claims.h"
#include "runner/microvm/intake.h"
#include "runner/pod/place.h"
#include "store/json.h"
#include "tests/fuzz/fuzz.h"

enum {
    TUNNEL = 7
};

/* Keeps nothing, and hashes nothing: a hole may be large. */
struct counted {
    struct sink_content content;
    enum content_keep keep;
    uint64_t size;
};

static int check_event(struct sink *s, struct event *e)
{
    AUTO(buf_free) struct buf body = { 0 };
    AUTO(buf_free) struct buf again = { 0 };
    struct event read;

    (void)s;
    REQUIRE(!event_has(e, FIELD_CONNECTION) && e->kind != EV_NET_HTTP && e->kind != EV_IO_STDIN);
    wire_add_event(&body, e);
    REQUIRE(wire_read_event(buf_span(&body), &read));
    wire_add_event(&again, &read);
    REQUIRE(span_equal(buf_span(&body), buf_span(&again)));
    return 0;
}

static struct sink_content *begin_counted(struct sink *s, enum content_keep keep)
{
    struct counted *c = mem_alloc(sizeof(*c));

    REQUIRE(keep != KEEP_SHARED);
    *c = (struct counted){ .content.sink = s, .keep = keep };
    return &c->content;
}

static void write_counted(struct sink_content *c, const void *data, size_t len)
{
    (void)data;
    REQUIRE(len <= WIRE_MAX_HOLE_BYTES);
    ((struct counted *)c)->size += len;
}

static int end_counted(struct sink_content *content, struct content_ref *out)
{
    AUTO(mem_drop) struct counted *c = (struct counted *)content;

    if (out)
        *out = (struct content_ref){ .size = c->size, .kept = c->keep };
    return 0;
}

static void check_answer(void *context, enum frame_type type, uint32_t id, struct span body)
{
    (void)context, (void)id;
    REQUIRE(type >= FRAME_DATA && body.len <= TUNNEL_WINDOW_BYTES);
}

static bool take_claims(const struct frame *f)
{
    AUTO(answers_drop) struct answers *answers = f->id ? answers_new() : NULL;
    AUTO(run_end_free) struct run_end end = { 0 };
    struct claimed_start start = { 0 };
    struct job_ending ending = { 0 };

    if (f->type == FRAME_READY) {
        bool sound = claims_read_start(f->body, &start);

        json_decref(start.limits);
        return sound;
    }
    if (!claims_read_end(f->body, &end, &ending, answers))
        return false;
    /* It will be sealed, and must then be read back. */
    AUTO(json_drop) json_t *sealed = run_end_to_json(&end);
    AUTO(run_end_free) struct run_end read = { 0 };

    REQUIRE(run_end_from_json(sealed, &read) && read.exit_code == end.exit_code);
    return true;
}

static bool take_frame(struct intake *intake, struct tunnels *tunnels, const struct frame *f)
{
    if (f->type >= FRAME_EVENT && f->type <= FRAME_OUTPUT)
        return intake_take(intake, f) == NULL;
    if (f->type >= FRAME_DATA && f->type <= FRAME_RESET)
        return tunnels_take(tunnels, f);
    return (f->type == FRAME_READY || f->type == FRAME_RESULT) && take_claims(f);
}

static bool run_guest_stream(struct span input)
{
    static const struct sink_ops ops = { .emit = check_event,
                                         .content_begin = begin_counted,
                                         .content_write = write_counted,
                                         .content_end = end_counted };
    struct sink sink = { &ops };
    struct redactor *redactor = redactor_new(NULL, &sink);
    struct intake *intake = intake_new(&(struct intake_spec){ .sink = &sink,
                                                              .redactor = redactor,
                                                              .output_limit_bytes = 100,
                                                              .clock_offset_ns = 5,
                                                              .root_fd = FUZZ_OUTSIDE_FD,
                                                              .send = check_answer });
    struct loop *loop = loop_new();
    struct tunnels *tunnels = tunnels_new(loop, check_answer, NULL);
    struct frame f;
    int ends[2];
    bool sound = true;

    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    tunnels_add(tunnels, TUNNEL, ends[0]);
    while (sound && wire_take(&input, &f) > 0)
        sound = take_frame(intake, tunnels, &f);
    tunnels_free(tunnels);
    close(ends[1]);
    loop_free(loop);
    intake_free(intake);
    redactor_free(redactor);
    return sound && input.len == 0;
}

static void seed_content(void)
{
    AUTO(buf_free) struct buf frames = { 0 };
    AUTO(buf_free) struct buf body = { 0 };
    struct event e = { .kind = EV_FILE_WRITE, .time_ns = 9, .process = 1, .pid = 2 };
    uint32_t keep = KEEP_TAPE;
    uint64_t hole = 4096;

    wire_add(&frames, FRAME_BEGIN, 3, WIRE_BODY(keep));
    wire_add(&frames, FRAME_WRITE, 3, span_of("abc"));
    wire_add(&frames, FRAME_HOLE, 3, WIRE_BODY(hole));
    wire_add(&frames, FRAME_KEEP, 3, WIRE_EMPTY);
    event_set_text(&e, FIELD_PATH, "/work/a");
    event_set_content(&e, &(struct content_ref){ .size = 4099, .kept = KEEP_TAPE });
    event_set_flag(&e, FIELD_AMENDED, true);
    event_set_bytes(&e, FIELD_WRITERS, WIRE_BODY(hole));
    event_set_bytes(&e, FIELD_ARGV, span_from("a", 2));
    wire_add_event(&body, &e);
    wire_add(&frames, FRAME_EVENT, 0, buf_span(&body));
    fuzz_seed(buf_span(&frames));
}

static void seed_streams(void)
{
    AUTO(buf_free) struct buf frames = { 0 };
    AUTO(buf_free) struct buf body = { 0 };
    uint32_t credit = 0;

    buf_add(&body, &(struct wire_file){ .size = 7 }, sizeof(struct wire_file));
    buf_add_text(&body, "/file");
    wire_add(&frames, FRAME_RECALL, KEEP_SHARED, buf_span(&body));
    wire_add(&frames, FRAME_OUTPUT, 1, span_of("hello\n"));
    wire_add(&frames, FRAME_DATA, TUNNEL, span_of("GET"));
    wire_add(&frames, FRAME_CREDIT, TUNNEL, WIRE_BODY(credit));
    wire_add(&frames, FRAME_CLOSE, TUNNEL, WIRE_EMPTY);
    wire_add(&frames, FRAME_RESET, TUNNEL, WIRE_EMPTY);
    fuzz_seed(buf_span(&frames));
}

static void prepare_guest_stream(void)
{
    seed_content();
    seed_streams();
}

FUZZ_TARGET(guest_stream, 3000);

static bool run_guest_claims(struct span input)
{
    return take_claims(&(struct frame){ FRAME_READY, 0, input }) |
           take_claims(&(struct frame){ FRAME_RESULT, input.len % 2, input });
}

static void prepare_guest_claims(void)
{
    SEED("{\"ebpf\":true,\"now_ns\":5,\"limits\":{\"pids\":{\"value\":9,\"enforced_by\":\"x\"}}}");
    SEED("{\"status\":\"exited\",\"exit_code\":3,\"signal\":null,\"duration_ns\":5,\"cpu_us\":1,"
         "\"peak_memory_bytes\":1,\"details\":{\"limits_hit\":[\"disk\"],\"owners_cut\":true},"
         "\"tally\":[1,2,3,4,\"x\"],\"broke_limit\":true}\0"
         "0:0 /a\0");
}

FUZZ_TARGET(guest_claims, 1500);

static bool run_pod_place(struct span input)
{
    AUTO(json_drop) json_t *place = place_read(input);

    REQUIRE(!json_object_get(place, "limits"));
    REQUIRE(!place || json_is_object(json_object_get(place, "sandbox")));
    return place != NULL;
}

static void prepare_pod_place(void)
{
    SEED("{\"hostname\":\"pod\",\"uid\":1,\"notes\":[\"a\"],\"limits\":{},"
         "\"sandbox\":{\"privileged\":false,\"gid\":2,\"hidden\":[\"/a\"]}}");
}

FUZZ_TARGET(pod_place, 1000);
