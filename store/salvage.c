/*
 * Knows a tape's rows by their shapes, and keeps chunks that match their hashes and blocks that
 * continue the chain. Events are coded anew, so that those whose content is gone can say so.
 */
#include "store/salvage.h"

#include <endian.h>
#include <fcntl.h>

#include "base/io.h"
#include "base/mem.h"
#include "store/blank_tape.h"
#include "store/json.h"
#include "store/packed.h"
#include "store/pages.h"
#include "store/retention/refs.h"
#include "store/scribe.h"
#include "store/spool.h"
#include "store/tape_private.h"

#define GAP_REASON "salvaged from a damaged tape: the rest is lost"

struct found_block {
    int64_t first_seq;
    uint64_t place;
};

struct salvage {
    struct pages pages;
    struct run_start start;
    struct buf start_json, scratch, coded;
    struct scribe *scribe;
    struct hash_set contents; /* chunks and lists that the new tape has */
    uint64_t *lists;
    struct found_block *blocks;
    size_t list_count, block_count;
    struct block *from, *to;
    struct hash chain;
    int64_t last_ns;
    uint64_t written;
    struct salvage_report report;
    struct error *err;
};

static void salvage_free(struct salvage *s)
{
    scribe_free(s->scribe);
    pages_close(&s->pages);
    run_start_free(&s->start);
    buf_free(&s->start_json);
    buf_free(&s->scratch);
    buf_free(&s->coded);
    hash_set_free(&s->contents);
    free(s->lists);
    free(s->blocks);
    block_free(s->from);
    block_free(s->to);
}

static int next_row(struct salvage *s, struct pages_row *row)
{
    int rc = pages_next(&s->pages, row);

    return rc < 0 ? error_set(s->err, rc, "read it") : rc;
}

static bool is_whole(const struct pages_row *row, const char *types)
{
    return strcmp(row->types, types) == 0 && row->whole == strlen(types);
}

static bool take_start(struct salvage *s)
{
    AUTO(json_drop)
    json_t *object = json_loadb(s->start_json.data, s->start_json.len,
                                JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, NULL);

    return run_start_from_json(object, &s->start);
}

/* A long start record has its end on the last pages. It is closed after its last whole member. */
static bool mend_start(struct salvage *s, struct span text)
{
    static const char *const endings[] = { "}", ",\"environment\":[]}",
                                           ",\"argv\":[],\"environment\":[]}" };

    for (size_t len = MIN(text.len, PAGES_PAGE_BYTES); len-- > 0;) {
        for (size_t i = 0; text.data[len] == ',' && i < COUNT_OF(endings); i++) {
            buf_clear(&s->start_json);
            buf_add(&s->start_json, text.data, len);
            buf_add_text(&s->start_json, endings[i]);
            if (take_start(s))
                return true;
        }
    }
    return false;
}

static int find_start(struct salvage *s)
{
    struct pages_row row;
    struct seal seal;
    int rc;

    while ((rc = next_row(s, &row)) > 0 && strcmp(row.types, "tnnn") != 0 &&
           strcmp(row.types, "tttb") != 0)
        ;
    if (rc < 0)
        return rc;
    if (rc)
        buf_add_span(&s->start_json, row.bytes[0]);
    s->report.start_cut = !rc || !take_start(s);
    if (!rc || (s->report.start_cut && !mend_start(s, row.bytes[0])))
        return error_fail(s->err, EBADMSG, "it has no start record: it is no tape, or too short");
    memcpy(s->report.id, s->start.id, RUN_ID_LEN);
    s->chain = hash_of(s->start_json.data, s->start_json.len);
    s->report.sealed_events = seal_read(row.bytes[2], &seal) ? seal.events : 0;
    return 0;
}

static bool read_content_row(const struct pages_row *row, struct spool_item *out)
{
    if (!is_whole(row, "bib") || row->bytes[0].len != HASH_BYTES)
        return false;
    *out = (struct spool_item){ .size = (uint64_t)row->numbers[1], .bytes = row->bytes[2] };
    memcpy(&out->sha256, row->bytes[0].data, HASH_BYTES);
    return true;
}

static int keep_content(struct salvage *s, enum spool_item_type type, struct spool_item *item)
{
    item->type = type;
    hash_set_add(&s->contents, &item->sha256);
    return scribe_put(s->scribe, item, s->err);
}

/* Copies the chunks, and notes where the lists and blocks are. */
static int sift_rows(struct salvage *s)
{
    struct spool_item item;
    struct pages_row row;
    int rc = 0;

    for (s->pages.place = 0; rc == 0 && (rc = next_row(s, &row)) > 0;) {
        rc = 0;
        if (is_whole(&row, "niiiibb"))
            *ARRAY_PUSH(s->blocks, s->block_count) = (struct found_block){ row.rowid, row.place };
        if (!read_content_row(&row, &item))
            continue;
        if (tape_chunk_intact(&item.sha256, item.size, item.bytes, &s->scratch, &item.bytes))
            rc = keep_content(s, ITEM_CHUNK, &item);
        else
            *ARRAY_PUSH(s->lists, s->list_count) = row.place;
    }
    return rc;
}

static bool list_is_whole(const struct salvage *s, const struct spool_item *list)
{
    struct span rest = list->bytes;
    uint64_t chunks = 0;

    for (struct chunk_run run; span_read(&rest, &run, sizeof(run)); chunks += le32toh(run.repeat))
        if (!is_zeros(&run.sha256, HASH_BYTES) && !hash_set_has(&s->contents, &run.sha256))
            return false;
    return rest.len == 0 && chunks && chunks == (list->size - 1) / CHUNK_BYTES + 1;
}

static int keep_list(struct salvage *s, uint64_t place)
{
    struct spool_item item;
    struct pages_row row;

    s->pages.place = place;
    int rc = next_row(s, &row);

    if (rc <= 0 || !read_content_row(&row, &item) || !list_is_whole(s, &item))
        return MIN(rc, 0);
    return keep_content(s, ITEM_LIST, &item);
}

static int flush_events(struct salvage *s)
{
    struct spool_item item = { .type = ITEM_BLOCK };

    if (block_count(s->to) == 0)
        return 0;
    buf_clear(&s->coded);
    block_encode(s->to, &s->coded, &item.block);
    item.block.first_seq = s->written + 1;
    item.bytes = buf_span(&s->coded);
    s->written += item.block.count;
    return scribe_put(s->scribe, &item, s->err);
}

static int add_event(struct salvage *s, struct event *e)
{
    struct content_ref ref;

    if (event_content(e, &ref) && ref.kept == KEEP_TAPE && ref.size &&
        !hash_set_has(&s->contents, &ref.sha256)) {
        event_set_int(e, FIELD_KEPT, KEEP_HASH);
        s->report.hash_only++;
    }
    e->time_ns = s->last_ns = MAX(s->last_ns, e->time_ns);
    return block_add(s->to, e) ? flush_events(s) : 0;
}

static bool continues_chain(struct salvage *s, const struct pages_row *row)
{
    const struct block_info info = { (uint64_t)row->rowid, (uint64_t)row->numbers[1],
                                     row->numbers[2], (uint64_t)row->numbers[3],
                                     (uint64_t)row->numbers[4] };
    struct hash link = chain_link(&s->chain, &info, row->bytes[6]);
    struct span claimed = row->bytes[5], coded;
    bool has_no_anchor = s->report.start_cut && s->report.events == 0;

    return (has_no_anchor || span_equal(claimed, span_from(&link, HASH_BYTES))) &&
           info.size <= BLOCK_MAX_BYTES &&
           packed_expand(row->bytes[6], info.size, &s->scratch, &coded) &&
           block_decode(s->from, coded, &info) && span_read(&claimed, &s->chain, HASH_BYTES);
}

static int keep_block(struct salvage *s, uint64_t place)
{
    struct pages_row row;
    struct event e;

    s->pages.place = place;
    int rc = next_row(s, &row);

    if (rc <= 0 || !is_whole(&row, "niiiibb") || !continues_chain(s, &row))
        return MIN(rc, 0);
    for (size_t i = 0; i < block_count(s->from) && rc >= 0; i++) {
        block_get(s->from, i, 0, &e);
        rc = add_event(s, &e);
    }
    s->report.events += block_count(s->from);
    return MIN(rc, 0);
}

static int by_first_seq(const void *a, const void *b)
{
    int64_t left = ((const struct found_block *)a)->first_seq;
    int64_t right = ((const struct found_block *)b)->first_seq;

    return (left > right) - (left < right);
}

static int copy_rows(struct salvage *s)
{
    const struct salvage_report *r = &s->report;
    struct event gap = { .kind = EV_RECORD_GAP };
    int rc = sift_rows(s);

    for (size_t i = 0; i < s->list_count && rc == 0; i++)
        rc = keep_list(s, s->lists[i]);
    if (s->block_count)
        qsort(s->blocks, s->block_count, sizeof(*s->blocks), by_first_seq);
    for (size_t i = 0; i < s->block_count && rc == 0; i++)
        if ((uint64_t)s->blocks[i].first_seq == r->events + 1)
            rc = keep_block(s, s->blocks[i].place);
    event_set_text(&gap, FIELD_REASON, GAP_REASON);
    event_set_int(&gap, FIELD_COUNT,
                  (int64_t)(r->sealed_events > r->events ? r->sealed_events - r->events : 1));
    return rc ?: add_event(s, &gap) ?: flush_events(s);
}

static int fill(struct salvage *s, struct store *store, int *fd, const char *path)
{
    AUTO(blank_tape_drop) struct blank_tape *blank = NULL;
    AUTO(buf_free) struct buf image = { 0 };
    struct span start_json = buf_span(&s->start_json);
    int rc = blank_tape_new(&blank, s->err)
                 ?: blank_tape_fill(blank, &s->start, start_json, &image, s->err);

    if (rc < 0)
        return rc;
    if ((rc = io_write_all(*fd, image.data, image.len)) < 0 || close(fd_take(fd)) < 0)
        return error_set(s->err, rc ?: errno, "write %s", path);
    if ((rc = scribe_open(store, path, &s->start, start_json, &s->scribe, s->err)) < 0)
        return rc;
    rc = copy_rows(s) ?: scribe_commit(s->scribe, s->err);
    int finished = scribe_finish(s->scribe, rc < 0 ? NULL : s->err);

    return rc ?: finished;
}

static int write_from(struct salvage *s, struct store *store, const char *source, const char *path)
{
    int rc = pages_open(&s->pages, source);

    if (rc < 0)
        return error_set(s->err, rc, "open it");
    if ((rc = find_start(s)) < 0)
        return rc;
    AUTO(fd_drop) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (fd < 0)
        return error_set(s->err, errno, "create %s", path);
    if ((rc = fill(s, store, &fd, path)) < 0)
        refs_unlink_tape(path, NULL);
    return rc;
}

int salvage_write(struct store *store, const char *name, const char *path,
                  struct salvage_report *out, struct error *err)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(salvage_free)
    struct salvage s = { .pages.fd = -1, .from = block_new(), .to = block_new(), .err = err };
    AUTO(buf_free) struct buf source = { 0 };
    char cited[33], id[RUN_ID_LEN + 1];
    int rc = tape_find(store, name, &source, cited, id, err);

    if (rc < 0)
        return rc;
    if ((rc = write_from(&s, store, source.data, path)) < 0)
        return error_wrap(err, rc, "salvage %s", source.data);
    *out = s.report;
    return 0;
}
