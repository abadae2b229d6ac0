/* What a check came to. */
#include "store/verify.h"

#include "store/json.h"

void verify_report_free(struct verify_report *r)
{
    for (size_t i = 0; i < r->erasure_count; i++) {
        free(r->erasures[i].who);
        free(r->erasures[i].why);
        free(r->erasures[i].when);
    }
    free(r->erasures);
    strlist_free(&r->problems);
    free(r->file_path);
    *r = (struct verify_report){ 0 };
}

const char *verify_verdict_name(enum verify_verdict verdict)
{
    switch (verdict) {
    case VERIFY_COMPLETE:
        return "complete";
    case VERIFY_INCOMPLETE:
        return "incomplete";
    case VERIFY_UNTRUSTED:
        return "untrusted";
    default:
        return "altered";
    }
}

bool verify_file_refuted(const struct verify_report *r)
{
    return r->file_asked && !r->file_path && !r->file_is_output;
}

int verify_exit_status(const struct verify_report *r)
{
    return verify_file_refuted(r) ? VERIFY_ALTERED : r->verdict;
}

static void set_key(json_t *object, const struct public_key *key)
{
    char hex[HASH_HEX_SIZE];

    json_set_bytes(object, "key", span_of(key ? hex_encode(key->bytes, KEY_BYTES, hex) : NULL));
}

static json_t *erasures_json(const struct verify_report *r)
{
    json_t *list = json_array();

    for (size_t i = 0; i < r->erasure_count; i++) {
        const struct verify_erasure *erasure = &r->erasures[i];
        json_t *item = json_pack("{s:I, s:b}", "count", (json_int_t)erasure->count, "trusted",
                                 erasure->trusted);

        json_set_masked(item, "who", span_of(erasure->who));
        json_set_masked(item, "why", span_of(erasure->why));
        json_set_masked(item, "when", span_of(erasure->when));
        set_key(item, &erasure->key);
        json_array_append_new(list, item);
    }
    return list;
}

static json_t *file_json(const struct verify_report *r)
{
    json_t *file = json_pack("{s:b, s:b, s:b, s:o}", "produced", !verify_file_refuted(r), "final",
                             r->file_final, "stdout", r->file_is_output, "seq",
                             r->file_seq ? json_integer((json_int_t)r->file_seq) : json_null());

    json_set_masked(file, "path", span_of(r->file_path));
    return file;
}

json_t *verify_report_json(const struct tape *t, const struct verify_report *r)
{
    bool other_file = r->verdict != VERIFY_ALTERED && verify_file_refuted(r);
    json_t *object =
        json_pack("{s:i, s:b, s:s}", "schema", 1, "ok", verify_exit_status(r) == 0, "verdict",
                  !t           ? "unreadable"
                  : other_file ? "not_produced"
                               : verify_verdict_name(r->verdict));
    AUTO(buf_free) struct buf problems = { 0 };

    json_set_bytes(object, "id", span_of(t ? tape_start(t)->id : NULL));
    json_set_bytes(object, "citation", span_of(t ? tape_citation(t) : NULL));
    json_set_bytes(object, "tape", span_of(t ? tape_path(t) : NULL));
    json_set_bytes(object, "status", span_of(t ? run_status_name(tape_end(t)->status) : NULL));
    json_object_set_new(object, "intact", json_boolean(r->verdict != VERIFY_ALTERED));
    json_object_set_new(object, "sealed", json_boolean(r->sealed));
    json_object_set_new(object, "complete",
                        json_boolean(r->verdict != VERIFY_ALTERED && r->sealed && !r->gaps));
    json_object_set_new(object, "trusted", json_boolean(r->trusted));
    set_key(object, t ? tape_signer(t) : NULL);
    json_set_int(object, "events", (int64_t)r->events);
    json_set_int(object, "gaps", (int64_t)r->gaps);
    json_set_int(object, "contents", (int64_t)r->contents);
    json_set_int(object, "content_bytes", (int64_t)r->content_bytes);
    json_set_int(object, "erased", (int64_t)r->erased);
    json_set_int(object, "shared_missing", (int64_t)r->shared_missing);
    json_object_set_new(object, "tombstones", erasures_json(r));
    for (size_t i = 0; i < r->problems.count; i++)
        buf_add(&problems, r->problems.items[i], strlen(r->problems.items[i]) + 1);
    json_set_masked_list(object, "problems", buf_span(&problems));
    if (r->file_asked)
        json_object_set_new(object, "file", file_json(r));
    return object;
}
