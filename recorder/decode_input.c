/* Writes the log of inputs for replay. Under --record audit it writes nothing. */
#include <fcntl.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/path.h"
#include "recorder/decoding.h"
#include "recorder/input_log.h"

enum {
    FLUSH_BYTES = 256 << 10,
    MAX_PROBED = 50000,
};

/* A killed recorder should lose no more of the inputs than of the events. */
#define FLUSH_NS (500 * NS_PER_MS)

void inputs_flush(struct decoder *d, bool always)
{
    struct content_ref content;
    struct event e = { .kind = EV_REPLAY_INPUTS, .time_ns = d->time_ns };

    if (d->inputs.len == 0 ||
        (!always && d->inputs.len < FLUSH_BYTES && clock_monotonic_ns() - d->inputs_ns < FLUSH_NS))
        return;
    int rc = sink_put(d->sink, buf_span(&d->inputs), KEEP_TAPE, &content);

    buf_clear(&d->inputs);
    if (rc < 0 && !d->failure)
        d->failure = rc;
    if (rc < 0)
        return;
    event_set_content(&e, &content);
    decode_emit(d, &e);
}

static void append(struct decoder *d, struct log_entry head, struct span key, struct span data)
{
    head.key_len = (uint16_t)MIN(key.len, UINT16_MAX);
    head.data_len = (uint32_t)data.len;
    if (d->inputs.len == 0)
        d->inputs_ns = clock_monotonic_ns();
    buf_add(&d->inputs, &head, sizeof(head));
    buf_add(&d->inputs, key.data, head.key_len);
    buf_add_span(&d->inputs, data);
    d->input_bytes += sizeof(head) + head.key_len + data.len;
}

void decoder_cut_inputs(struct decoder *d, const char *reason)
{
    if (d->options->audit || d->inputs_cut)
        return;
    d->inputs_cut = reason;
    append(d, (struct log_entry){ .call = LOG_CUT }, span_of(reason), span_of(""));
}

static void add_entry(struct decoder *d, struct log_entry head, struct span key, struct span data)
{
    if (d->input_bytes > LOG_MAX_BYTES)
        decoder_cut_inputs(
            d, "the job took in more than 512 MiB of clock readings, random bytes and listings");
    else if (!d->options->audit)
        append(d, head, key, data);
}

const char *decoder_inputs_cut(const struct decoder *d)
{
    return d->inputs_cut;
}

void inputs_name(void *decoder, struct span path, const struct stat *st, struct span target)
{
    AUTO(buf_free) struct buf data = { 0 };
    struct log_name name = { st->st_size, timespec_ns(st->st_mtim), st->st_mode, 0 };

    buf_add(&data, &name, sizeof(name));
    buf_add_span(&data, target);
    add_entry(decoder, (struct log_entry){ .call = LOG_NAME }, path, buf_span(&data));
}

void inputs_probe(struct decoder *d, const struct record *r, enum wire_text base)
{
    struct span name = r->text[base + 1];
    bool absolute = span_starts(name, "/") && !(r->head.flags & (WIRE_RELATIVE | WIRE_RELATIVE2));

    if (d->options->audit || name.len == 0)
        return;
    if (map_count(&d->probed) > MAX_PROBED)
        map_clear(&d->probed, NULL);
    /* Looking a name up logs all that is on its way. */
    if (!absolute || !map_put(&d->probed, name, d))
        decode_path(d, r, base, true, &d->path2);
}

static struct log_entry entry_for(const struct record *r, const struct process *p, unsigned call)
{
    uint32_t stream = (uint32_t)(uintptr_t)map_get(&p->streams, MAP_KEY(r->head.tid));

    return (struct log_entry){
        .stream = stream ? stream : p->first_stream,
        .image = p->first_stream,
        .call = (uint16_t)call,
    };
}

void inputs_fork(struct decoder *d, const struct record *r, struct process *p,
                 struct process *child)
{
    struct log_entry head = entry_for(r, p, LOG_FORK);
    uint32_t stream = ++d->stream_count, tid = (uint32_t)r->head.args[FORK_THREAD];

    head.result = (int64_t)r->head.args[FORK_JOB_THREAD];
    add_entry(d, head, span_of(""), MAP_KEY(stream));
    if (child)
        child->first_stream = stream;
    else
        map_put(&p->streams, MAP_KEY(tid), (void *)(uintptr_t)stream);
}

struct hash input_exec_key(struct span cwd, struct span argv)
{
    struct hasher h;

    hasher_start(&h);
    hasher_add(&h, cwd.data, cwd.len);
    hasher_add(&h, "", 1);
    hasher_add(&h, argv.data, argv.len);
    return hasher_finish(&h);
}

void inputs_exec(struct decoder *d, const struct record *r, struct process *p, struct span argv)
{
    struct log_entry head = { .stream = p->first_stream,
                              .image = p->first_stream,
                              .call = LOG_EXEC };
    struct hash key = input_exec_key(r->text[TEXT_NAME2], argv);

    head.result = p->first_stream = ++d->stream_count;
    map_clear(&p->streams, NULL);
    add_entry(d, head, MAP_KEY(key), r->text[TEXT_DATA]);
}

struct span input_key(const struct record *r, __u32 *number)
{
    const struct input_call *call = record_input_call(r->head.nr);

    if (r->text[TEXT_NAME].len)
        return r->text[TEXT_NAME];
    if (call->kind == INPUT_LIST || call->kind == INPUT_READ)
        return r->text[TEXT_BASE];
    *number = (__u32)record_arg(r, call->key);
    return span_from(number, sizeof(*number));
}

bool input_is_echo(const struct record *r)
{
    struct span path = r->text[TEXT_BASE], name = path_name(path);

    return record_input_call(r->head.nr)->kind == INPUT_READ && !span_is(path, "/proc/cmdline") &&
           (span_is(name, "environ") || span_is(name, "cmdline") || span_is(name, "mem"));
}

void decode_input(struct decoder *d, const struct record *r, struct process *p, struct span answer)
{
    const struct input_call *call = record_input_call(r->head.nr);
    struct log_entry head = entry_for(r, p, r->head.nr);
    __u32 number;

    head.result = (int64_t)r->head.file.token;
    inputs_probe(d, r, TEXT_BASE);
    /* Whether a name exists is replayed by making it exist. */
    if (call->kind == INPUT_PROBE || head.result < 0 || input_is_echo(r))
        return;
    if (answer.len != (record_arg(r, call->out) ? input_size(call, head.result) : 0))
        return decoder_cut_inputs(d, "the job took in more than 4 MiB of random bytes in one call");
    add_entry(d, head, input_key(r, &number), answer);
}
