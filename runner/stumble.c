/*
 * Programs probe for many files that they can do without, so a path counts when the job's command
 * or output names it. Failing that, the last hidden path that it tried stands in.
 */
#include "runner/stumble.h"

#include "base/mem.h"
#include "base/path.h"
#include "store/json.h"

enum {
    MAX_HINTS = 3,
    MAX_WORDS = 64,
};

struct hints {
    const struct sandbox *sandbox;
    json_t *list;
    struct strlist flags;
};

static void consider(struct hints *h, const char *path)
{
    AUTO(buf_free) struct buf flag = { 0 };

    if (h->flags.count == MAX_HINTS || !sandbox_hides(h->sandbox, path, &flag) ||
        strlist_has(&h->flags, buf_text(&flag)))
        return;
    json_t *hint = json_object();

    json_set_bytes(hint, "path", span_of(path));
    json_set_bytes(hint, "flag", buf_span(&flag));
    json_array_append_new(h->list, hint);
    strlist_add(&h->flags, buf_text(&flag));
}

/* A failed stat or chdir is no event, but the job's complaint names the path. */
static void consider_words(struct hints *h, const char *text)
{
    static const char breaks[] = " \t\r\n\"'`:,;=()<>[]\xe2";

    for (int tried = 0; *text && tried < MAX_WORDS;) {
        size_t len = strcspn(text, breaks);

        if (text[0] == '/' && len > 1) {
            AUTO(mem_drop) char *path = mem_dup(text, len);

            consider(h, path);
            tried++;
        }
        /* \xe2 starts the curly quotes, of three bytes, in which GNU tools put a name. */
        text += len + (text[len] ? strnlen(text + len, text[len] == '\xe2' ? 3 : 1) : 0);
    }
}

json_t *stumble_find(const struct sandbox *sandbox, const struct stumble_clues *clues)
{
    AUTO(buf_free) struct buf said = { 0 };
    struct hints h = { .sandbox = sandbox, .list = json_array() };
    const struct strlist *missing = clues->missing;

    for (size_t i = 0; i < clues->output.len; i++)
        buf_add_char(&said, clues->output.data[i] ? clues->output.data[i] : ' ');
    size_t output_len = said.len;

    for (char *const *word = clues->argv; *word; word++)
        buf_printf(&said, " %s", *word);
    for (size_t i = 0; i < missing->count; i++) {
        struct span name = path_name(span_of(missing->items[i]));

        if (name.len && memmem(buf_text(&said), said.len, name.data, name.len))
            consider(&h, missing->items[i]);
    }
    buf_resize(&said, output_len);
    consider_words(&h, buf_text(&said));
    for (size_t i = 0; i < missing->count && h.flags.count == 0; i++)
        consider(&h, missing->items[i]);
    strlist_free(&h.flags);
    return h.list;
}
