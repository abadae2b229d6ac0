/*
 * usage: limits AREA
 * Tries each limit of that area with input that just fits, and with one unit more, which must be
 * refused in words that name the limit. Each try is a process with caps on memory and CPU time.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/diff.h"
#include "base/io.h"
#include "base/mem.h"
#include "broker/api/submission.h"
#include "broker/mcp/session.h"
#include "broker/stage.h"
#include "replay/rerun/rebuild.h"
#include "runner/box/parcel.h"
#include "runner/gateway/http_reader.h"
#include "runner/gateway/tls.h"
#include "runner/image/shelf.h"
#include "runner/image/sources.h"
#include "runner/microvm/claims.h"
#include "runner/microvm/host_output.h"
#include "runner/microvm/intake.h"
#include "runner/policy/network.h"
#include "runner/policy/secrets.h"
#include "store/block.h"
#include "store/broker/accounts.h"
#include "store/json.h"
#include "store/json_bounds.h"
#include "store/ledger/ledger.h"
#include "store/ledger/trust.h"
#include "store/tree.h"
#include "tests/support/fixture.h"

enum {
    KIB = 1 << 10,
    MIB = 1 << 20,
    CAP_BYTES = 512 * MIB,
    CAP_CPU_S = 30,
};

/* The process ends after one try, so nothing here is freed. */

/* `before`, `count` times `item` with its number for any %zu, and `after`. */
static char *repeat(const char *before, const char *item, size_t count, const char *after)
{
    bool numbered = strstr(item, "%zu");
    size_t len = strlen(item);
    struct buf text = { 0 };

    buf_add_text(&text, before);
    if (len == 1) {
        memset(buf_reserve(&text, count), *item, count);
        buf_resize(&text, text.len + count);
    }
    for (size_t i = 0; len > 1 && i < count; i++)
        if (numbered)
            buf_printf(&text, item, i);
        else
            buf_add(&text, item, len);
    buf_add_text(&text, after);
    return buf_take(&text);
}

/* Input that grows by repeating an item. */
struct text_limit {
    int (*take)(const char *text, struct error *err);
    const char *before, *item, *after;
    size_t others; /* how much `before` and `after` add to what is counted */
};

static int take_policy(const char *text, struct error *err)
{
    struct policy policy;

    policy_init(&policy);
    return policy_parse(&policy, span_of(text), "policy", err) ?: policy_validate(&policy, err);
}

static int take_secret(const char *text, struct error *err)
{
    struct policy policy;

    policy_init(&policy);
    setenv("KEY", text, 1);
    return policy_set_flag(&policy, "secret", "KEY", err)
               ?: secrets_load(&policy, &(struct secrets){ 0 }, err);
}

static int try_host(size_t n, struct error *err)
{
    char *name = repeat(repeat("", "abcdefghi.", 25, ""), "a", n - 250, "");

    return host_pattern_parse(name, &(struct host_pattern){ 0 }, err);
}

static int take_tenant(const char *text, struct error *err)
{
    return account_check_name("tenant", text, err);
}

static int take_json(const char *text, struct error *err)
{
    return json_load_bounded(span_of(text), 0, err) ? 0 : -1;
}

static int take_nested_json(const char *text, struct error *err)
{
    return take_json(repeat(text, "]", strlen(text), ""), err);
}

static int ignore_line(void *context, const struct diff_line *line)
{
    (void)context, (void)line;
    return 0;
}

static int take_diff(const char *text, struct error *err)
{
    char *other = mem_strdup(text);

    other[1] = other[strlen(text) - 2] = '!';
    return diff_lines(span_of(text), span_of(other), DIFF_CONTEXT_LINES, ignore_line, NULL, err);
}

static struct store *open_store(void)
{
    struct fixture f = { .own_home = true };

    fixture_store(&f);
    return f.store;
}

static int take_signer(const char *text, struct error *err)
{
    return trust_add(open_store(), &(struct public_key){ { (uint8_t)strlen(text) } }, text, err);
}

static int take_head(const char *text, struct error *err)
{
    struct http_reader r = { 0 };
    struct span rest = span_of(text);

    http_reader_start(&r, HTTP_REQUEST);
    return http_reader_next(&r, &rest) == HTTP_GOT_HEAD ? 0 : error_fail(err, 1, "%s", r.problem);
}

/* One handshake message of `n` bytes that has not ended yet is waited for, or given up. */
static int try_hello(size_t n, struct error *err)
{
    struct buf input = { 0 };
    struct tls *tls = NULL;

    fixture_check(tls_new(&(struct strlist){ 0 }, &input, &tls, err), err);
    buf_printf(&input, "\26\3\1\377\377%*s", (int)n - 5, "");
    return tls_read_hello(tls, buf_span(&input), &(struct hello){ 0 }) == -EAGAIN ? 0 : -1;
}

static int take_claims(const char *text, struct error *err)
{
    (void)err;
    return claims_read_start(span_of(text), &(struct claimed_start){ 0 }) ? 0 : -1;
}

static int take_submission(const char *text, struct error *err)
{
    json_t *body = json_loads(repeat("{\"runtime\":\"r\",\"code\":\"\",", "", 0, text), 0, NULL);

    return submission_read(body, NULL, &(struct submission){ 0 }, err);
}

static int take_file_name(const char *text, struct error *err)
{
    const char *fault = stage_path_fault(span_of(text));

    return fault ? error_fail(err, 1, "%s", fault) : 0;
}

static int try_file_name(size_t n, struct error *err)
{
    return take_file_name(repeat(repeat("", repeat("", "a", 199, "/"), 5, ""), "a", n - 1000, ""),
                          err);
}

static int take_mcp(const char *text, struct error *err)
{
    struct mcp_session session = { .version = "2025-03-26" };
    struct mcp_frame frame = { 0 };

    for (struct span rest = span_of(text); mcp_frame_feed(&frame, &rest); mcp_frame_reset(&frame))
        mcp_session_receive(&session, &frame);
    const char *reply = buf_text(&session.outbox);

    if (strcasestr(reply, "error") || (!*reply && session.calls.count == 0))
        return error_fail(err, 1, "%s", reply);
    return 0;
}

static int take_nested_mcp(const char *text, struct error *err)
{
    const char *lists = strchr(text, '[');

    return take_mcp(repeat(text, "]", strlen(lists), "}}\n"), err);
}

static int take_image_name(const char *text, struct error *err)
{
    return shelf_check_name(text, err);
}

static struct rootfs *open_root(void)
{
    static const struct image_options options = { .max_bytes = IMAGE_DEFAULT_MAX_BYTES };
    static struct draft draft;
    struct rootfs *root = NULL;
    struct error err;

    fixture_check(draft_open(open_store(), &draft, &err), &err);
    fixture_check(rootfs_new(&draft, "root", &options, &root, &err), &err);
    return root;
}

static void put_file(const char *path, const char *text)
{
    AUTO(fd_drop) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    fixture_check(io_write_all(fd, text, strlen(text)), NULL);
}

/* Gives its descriptor. */
static char *put_blob(const char *text)
{
    struct hash hash = hash_of(text, strlen(text));
    char hex[HASH_HEX_SIZE];

    mkdir("blobs", 0700);
    mkdir("blobs/sha256", 0700);
    put_file(mem_printf("blobs/sha256/%s", hex_encode(&hash, HASH_BYTES, hex)), text);
    return mem_printf("{\"digest\":\"sha256:%s\",\"size\":%zu}", hex, strlen(text));
}

static int unpack_layout(size_t layers, size_t indexes, size_t index_bytes, struct error *err)
{
    char *layer = put_blob(""), *digest = mem_printf("%.73s", strchr(layer, ':') + 1);
    char *config = repeat(mem_printf("{\"rootfs\":{\"diff_ids\":[%s", digest),
                          mem_printf(",%s", digest), layers - 1, "]}}");
    char *text = repeat(mem_printf("{\"config\":%s,\"layers\":[%s", put_blob(config), layer),
                        mem_printf(",%s", layer), layers - 1, "]}");

    while (indexes--)
        text = mem_printf("{\"manifests\":[%s]}", put_blob(text));
    put_file("index.json", repeat(text, " ", index_bytes ? index_bytes - strlen(text) : 0, ""));
    return layout_unpack(open_root(), open(".", O_PATH | O_CLOEXEC), NULL, json_object(), err);
}

static int try_layers(size_t n, struct error *err)
{
    return unpack_layout(n, 1, 0, err);
}

static int try_indexes(size_t n, struct error *err)
{
    return unpack_layout(1, n, 0, err);
}

static int try_index_bytes(size_t n, struct error *err)
{
    return unpack_layout(1, 1, n, err);
}

/* An entry that is refused for its path counts too, and costs no system call. */
static int try_entries(size_t n, struct error *err)
{
    struct rootfs *root = open_root();

    while (--n)
        rootfs_hide(root, "..", false, NULL);
    return rootfs_hide(root, "absent", false, err);
}

/* Each entry, with its folders, has just under 1 MiB of paths. A rename saves making them anew. */
static int try_path_mib(size_t n, struct error *err)
{
    struct rootfs *root = open_root();
    struct rootfs_entry device = { .mode = S_IFCHR };
    int rc = 0;

    for (size_t i = 0; rc == 0 && i < n; i++) {
        device.path = repeat(mem_printf("%03zu", i), "/a", 1021, "");
        rc = rootfs_add(root, &device, err);
        renameat(rootfs_fd(root), mem_printf("%03zu", i), rootfs_fd(root),
                 mem_printf("%03zu", i + 1));
    }
    return rc ?: rootfs_hide(root, "absent", false, err);
}

static int count_name(void *count, struct span path, const struct tree_node *node)
{
    (void)path, (void)node;
    ++*(size_t *)count;
    return 0;
}

/* The deepest chain of folders that has this many bytes, made by one event or by a rename. */
static int try_tree_path(size_t n, bool renamed)
{
    char *path = repeat(n % 2 && !renamed ? "/aa" : "/a", "/a", n / 2 - 1, "");
    struct event e = { .kind = EV_DIR_CREATE };
    struct tree *tree = tree_new();
    size_t count = 0;

    event_set_text(&e, FIELD_PATH, path);
    tree_apply(tree, &e);
    e.kind = EV_FILE_RENAME;
    event_set_text(&e, FIELD_PATH, "/a");
    event_set_text(&e, FIELD_TO, n % 2 ? "/bb" : "/b");
    if (renamed)
        tree_apply(tree, &e);
    tree_walk(tree, span_of("/"), count_name, &count);
    return count == n / 2 ? 0 : -1;
}

static int try_named_path(size_t n, struct error *err)
{
    (void)err;
    return try_tree_path(n, false);
}

static int try_renamed_path(size_t n, struct error *err)
{
    (void)err;
    return try_tree_path(n, true);
}

/* Each event repeats the same mebibyte, so the coded block is small. */
static int try_block_mib(size_t n, struct error *err)
{
    struct event e = { .kind = EV_FILE_READ };
    struct block *block = block_new();
    struct block_info info = { 0 };
    struct buf coded = { 0 };

    (void)err;
    event_set_text(&e, FIELD_PATH, repeat("", "a", MIB, ""));
    while (n--)
        block_add(block, &e);
    block_encode(block, &coded, &info);
    return block_decode(block, buf_span(&coded), &info) ? 0 : -1;
}

static int try_ledger_kib(size_t n, struct error *err)
{
    json_t *details = json_pack("{ss}", "text", repeat("", "a", (n - 1) * KIB, ""));

    return ledger_add(open_store(), "note", NULL, details, err);
}

/* A run that read one path of `path_bytes`, and has `log_bytes` of inputs in one event. */
static int try_rebuild(size_t path_bytes, size_t log_bytes, struct error *err)
{
    static const struct replacements none;
    struct log_entry entry = { .data_len = (uint32_t)(log_bytes - sizeof(entry)), .stream = 1 };
    struct fixture f = { .own_home = true };
    struct original_run original = { 0 };
    char *log = mem_alloc(log_bytes), root[] = "root.XXXXXX";
    char *path = repeat("", repeat("/", "a", 99, ""), path_bytes / 100, "/");

    buf_add(&f.start.environment, "A=b", sizeof("A=b"));
    fixture_begin(&f, "job");
    fixture_exec(&f, 1, 0, "job");
    fixture_read(&f, 1, repeat(path, "a", path_bytes - strlen(path), ""), "");
    memcpy(log, &entry, sizeof(entry));
    fixture_content(&f, EV_REPLAY_INPUTS, 0, NULL, span_from(log, log_bytes), KEEP_TAPE);
    return original_load(fixture_seal(&f, 0), &(struct original_options){ .with = &none },
                         &original, err)
               ?: rebuild(&original, open(mkdtemp(root), O_DIRECTORY | O_CLOEXEC),
                          &(struct rebuild_options){ .with = &none }, err);
}

static int try_rebuilt_path(size_t n, struct error *err)
{
    return try_rebuild(n, KIB, err);
}

static int try_inputs(size_t n, struct error *err)
{
    return try_rebuild(2, n, err);
}

static void send_nothing(void *context, enum frame_type type, uint32_t id, struct span body)
{
    (void)context, (void)type, (void)id, (void)body;
}

/* The pipe takes a part of the first mebibyte, and nobody reads it. */
static int try_unread_mib(size_t n, struct error *err)
{
    char *piece = repeat("", "a", MIB, "");
    int ends[2];

    (void)err;
    fixture_check(pipe2(ends, O_CLOEXEC), NULL);
    struct host_output *out =
        host_output_new((int[]){ -1, ends[1], -1 }, loop_new(), send_nothing, NULL);

    while (n--)
        if (!host_output_add(out, 1, span_from(piece, MIB)))
            return -1;
    return 0;
}

static int try_frame(size_t n, struct error *err)
{
    struct buf bytes = { 0 };

    (void)err;
    wire_add(&bytes, FRAME_WRITE, 0, span_of(repeat("", "a", n, "")));
    return wire_take(&(struct span){ bytes.data, bytes.len }, &(struct frame){ 0 }) > 0 ? 0 : -1;
}

static struct sink_content *begin_nothing(struct sink *s, enum content_keep keep)
{
    (void)keep;
    return (struct sink_content *)mem_dup(&s, sizeof(s));
}

static void write_nothing(struct sink_content *c, const void *data, size_t len)
{
    (void)c, (void)data, (void)len;
}

/* Begins `contents`, and sends `holes` of `bytes` each. */
static int try_intake(size_t contents, size_t holes, uint64_t bytes, struct error *err)
{
    static const struct sink_ops ops = { .content_begin = begin_nothing,
                                         .content_write = write_nothing };
    struct intake *in = intake_new(&(struct intake_spec){ .sink = &(struct sink){ &ops } });
    const char *wrong = NULL;
    uint32_t keep = KEEP_TAPE;

    for (uint32_t id = 0; !wrong && id < contents; id++)
        wrong = intake_take(in, &(struct frame){ FRAME_BEGIN, id, WIRE_BODY(keep) });
    while (!wrong && holes--)
        wrong = intake_take(in, &(struct frame){ FRAME_HOLE, 0, WIRE_BODY(bytes) });
    return wrong ? error_fail(err, 1, "%s", wrong) : 0;
}

static int try_contents(size_t n, struct error *err)
{
    return try_intake(n, 0, 0, err);
}

static int try_hole(size_t n, struct error *err)
{
    return try_intake(1, 1, n, err);
}

static int try_holes_mib(size_t n, struct error *err)
{
    return try_intake(1, n, MIB, err);
}

static int try_parcel(size_t n, struct error *err)
{
    int fd = open("parcel", O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    char failed[PATH_MAX];

    for (size_t depth = 0; depth < n; depth++)
        mkdir(repeat("d", "/d", depth, ""), 0700);
    int rc = parcel_pack("d", fd, failed);

    lseek(fd, 0, SEEK_SET);
    rc = rc ?: parcel_unpack(fd, "copy", "", failed);
    return rc < 0 ? error_fail(err, rc, "%s", parcel_cause(rc)) : 0;
}

#define PING "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\""
#define CALL(id) \
    "{\"jsonrpc\":\"2.0\",\"id\":" id ",\"method\":\"tools/call\",\"params\":{\"name\":\"run\"," \
    "\"arguments\":{\"command\":\""

static const struct limit_case {
    const char *area, *name;
    size_t most;
    const char *words; /* in the refusal; NULL where there are none, or the caller has them */
    struct text_limit text;
    int (*try)(size_t n, struct error *err); /* where it is not text */
} cases[] = {
#define TEXT(...) .text = { __VA_ARGS__ }
    /* clang-format off */
    { "policy", "bytes", MIB, "1 MiB", TEXT(take_policy, "", "\n", "", 0) },
    { "policy", "hosts", 10000, "10000 values",
      TEXT(take_policy, "[network]\nallow =", " h%zu.test", "", 0) },
    { "policy", "quoted hosts", 10000, "10000 values",
      TEXT(take_policy, "[network]\ndeny = '", " h%zu.test", "'", 0) },
    { "policy", "paths", 10000, "10000 values", TEXT(take_policy, "[paths]\nhide =", " %zu,", "", 0) },
    { "policy", "host", 253, NULL, .try = try_host },
    { "policy", "secret", 32 * KIB, "32768 bytes", TEXT(take_secret, "", "a", "", 0) },

    { "tape", "JSON values", 2000000, "2,000,000 values", TEXT(take_json, "[", "\"\",", "0]", 1) },
    { "tape", "JSON objects", 100000, "100,000 lists", TEXT(take_json, "[", "{},", "0]", 1) },
    { "tape", "JSON depth", 2048, "2,048 deep", TEXT(take_nested_json, "", "[", "", 0) },
    { "tape", "block", 20, NULL, .try = try_block_mib },
    { "tape", "path", 16 * KIB, NULL, .try = try_named_path },
    { "tape", "renamed path", 16 * KIB, NULL, .try = try_renamed_path },
    { "tape", "diff bytes", 64 * MIB, "64 MiB", TEXT(take_diff, "", "a", "", 0) },
    { "tape", "diff lines", 1000000, "1,000,000 lines", TEXT(take_diff, "", "ab\n", "", 0) },
    { "tape", "replayed path", 8192, "8192 bytes", .try = try_rebuilt_path },
    { "tape", "replayed inputs", 64 * MIB, "64 MiB", .try = try_inputs },
    { "tape", "ledger entry", KIB, "1 MiB", .try = try_ledger_kib },
    { "tape", "signer's name", 200, "200 bytes", TEXT(take_signer, "", "a", "", 0) },

    { "gateway", "head", 80 * KIB, "80 KiB",
      TEXT(take_head, "GET / HTTP/1.1\r\nA: ", "a", "\r\n\r\n", 23) },
    { "gateway", "headers", 1000, "1,000 headers",
      TEXT(take_head, "GET / HTTP/1.1\r\n", "A: b\r\n", "\r\n", 0) },
    { "gateway", "hello", 32 * KIB - 1, NULL, .try = try_hello },

    { "guest", "frame", 8 * MIB, NULL, .try = try_frame },
    { "guest", "claims", 64 * KIB, NULL,
      TEXT(take_claims, "{\"ebpf\":true,\"now_ns\":1,\"limits\":{}}", " ", "", 36) },
    { "guest", "unread output", 64, NULL, .try = try_unread_mib },
    { "guest", "contents", 64, "64 contents", .try = try_contents },
    { "guest", "hole", 64 * MIB, "64 MiB", .try = try_hole },
    { "guest", "holes", 128 * KIB, "128 GiB", .try = try_holes_mib },

    { "image", "name", 200, "200", TEXT(take_image_name, "", "n", "", 0) },
    { "image", "layers", 1000, "1000 layers", .try = try_layers },
    { "image", "indexes", 8, "8 deep", .try = try_indexes },
    { "image", "JSON bytes", 16 * MIB, "16 MiB", .try = try_index_bytes },
    { "image", "entries", 4000000, "4,000,000", .try = try_entries },
    { "image", "paths", 256, "256 MiB", .try = try_path_mib },

    { "box", "folders", 200, "200 folders", .try = try_parcel },

    { "broker", "tenant", 64, "64", TEXT(take_tenant, "", "t", "", 0) },
    { "broker", "inputs", 256, "256 IDs",
      TEXT(take_submission, "\"input_ids\":[", "\"a\",", "\"a\"]}", 1) },
    { "broker", "labels", 64, "64 strings",
      TEXT(take_submission, "\"labels\":{", "\"%zu\":\"\",", "\"a\":\"\"}}", 1) },
    { "broker", "label", KIB, "1024 bytes",
      TEXT(take_submission, "\"labels\":{\"k\":\"", "v", "\"}}", 1) },
    { "broker", "key", 255, "255 bytes",
      TEXT(take_submission, "\"idempotency_key\":\"", "k", "\"}", 0) },
    { "broker", "path", KIB, "1,024 bytes", .try = try_file_name },
    { "broker", "folders", 32, "32", TEXT(take_file_name, "", "a/", "a", 1) },

    { "mcp", "bytes", 16 * MIB, "16 MiB", TEXT(take_mcp, PING, " ", "}\n", 40) },
    { "mcp", "depth", 64, "64 levels", TEXT(take_nested_mcp, PING ",\"params\":{\"a\":", "[", "", 2) },
    { "mcp", "values", 100000, "100,000 values", TEXT(take_mcp, PING ",\"a\":[", "0,", "0]}\n", 5) },
    { "mcp", "batch", 64, "64 messages", TEXT(take_mcp, "[", PING "},", PING "}]\n", 1) },
    { "mcp", "calls", 256, "256 calls", TEXT(take_mcp, "", CALL("%zu") "ls\"}}}\n", "", 0) },
    { "mcp", "command", 100 * KIB, "102400 bytes", TEXT(take_mcp, CALL("1"), "a", "\"}}}\n", 0) },
    { "mcp", "files", 1000, "1000 entries",
      TEXT(take_mcp, CALL("1") "ls\",\"files\":[", "{\"path\":\"a\"},", "{\"path\":\"a\"}]}}}\n", 1) },
    { "mcp", "labels", 64, "64 entries",
      TEXT(take_mcp, CALL("1") "ls\",\"labels\":{", "\"%zu\":\"\",", "\"a\":\"\"}}}}\n", 1) },
    /* clang-format on */
};

static int try_case(const struct limit_case *c, size_t n)
{
    const struct text_limit *t = &c->text;
    struct error err = { 0 };

    setrlimit(RLIMIT_DATA, &(struct rlimit){ CAP_BYTES, CAP_BYTES });
    setrlimit(RLIMIT_CPU, &(struct rlimit){ CAP_CPU_S, CAP_CPU_S });
    int rc = c->try ? c->try(n, &err)
                    : t->take(repeat(t->before, t->item, n - t->others, t->after), &err);
    bool named = !c->words || strstr(err.text, c->words) || strstr(err.remedy, c->words);

    if (n == c->most ? rc >= 0 : rc < 0 && named)
        return 0;
    fprintf(stderr, "%s: %s\n", rc < 0 ? "refused" : "accepted", err.text);
    return 1;
}

static bool passes(const struct limit_case *c, size_t n)
{
    struct rusage used = { 0 };
    int status = -1;
    pid_t child = fork();

    if (child == 0)
        _exit(try_case(c, n));
    wait4(child, &status, 0, &used);
    dprintf(STDOUT_FILENO, "%-4s %s %zu: %ld MiB, %ld ms\n", status ? "FAIL" : "ok", c->name, n,
            used.ru_maxrss / KIB,
            (used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1000 +
                (used.ru_utime.tv_usec + used.ru_stime.tv_usec) / 1000);
    return status == 0;
}

int main(int argc, char **argv)
{
    int tried = 0, failed = 0;

    for (const struct limit_case *c = cases; argc == 2 && c < cases + COUNT_OF(cases); c++)
        for (size_t n = c->most; strcmp(c->area, argv[1]) == 0 && n <= c->most + 1; n++, tried++)
            failed += !passes(c, n);
    return failed > 0 || tried == 0;
}
