/* Tab 4: the files that the run changed, then its inputs, as they stood at the time cursor. */
#include "base/units.h"
#include "tui/content.h"
#include "tui/phrases.h"
#include "tui/table.h"
#include "tui/views.h"

enum {
    STATE_COLUMNS = 9,
    VERSIONS_COLUMNS = 4,
    SIZE_COLUMNS = 8,
    PROGRAM_COLUMNS = 10,
};

/* A file matches if an event about it does, or by a name that it got with its folder. */
static void mark_matches(const struct run *r, bool *matched)
{
    const struct file_index *x = &r->index.files;

    for (size_t i = 0; i < r->search.matches.count; i++)
        matched[index_moment(&r->index, r->search.matches.items[i])->file] = true;
    for (size_t i = 1; i < x->count; i++) {
        const struct moment *last = index_moment(&r->index, x->states[x->files[i].latest].seq);

        if (last->kind == EV_FILE_RENAME && !matched[i])
            matched[i] =
                last->flags & IS_MATCH ||
                text_find(span_of(x->names.data + x->files[i].name), buf_span(&r->search.query));
    }
}

static void fill(struct run *r, struct seqs *items)
{
    const struct file_index *x = &r->index.files;
    const struct seqs *lists[] = { &r->index.scripts, &x->changed, &x->read };
    AUTO(mem_drop) bool *wanted = mem_alloc(x->count + 1);

    if (r->search.query.len)
        mark_matches(r, wanted);
    else
        memset(wanted, true, x->count);
    for (size_t list = 0; list < COUNT_OF(lists); list++) {
        for (size_t i = 0; i < lists[list]->count; i++) {
            uint32_t file = lists[list]->items[i];

            if (wanted[file])
                seqs_add(items, file);
            wanted[file] = false;
        }
    }
}

static int path_columns(int width)
{
    return width - STATE_COLUMNS - VERSIONS_COLUMNS - SIZE_COLUMNS - TIME_COLUMNS -
           PROGRAM_COLUMNS - 6;
}

static void heading(int width, struct buf *out)
{
    text_column(out, "STATE", STATE_COLUMNS, FIT_LEFT);
    text_column(out, "PATH", path_columns(width), FIT_LEFT);
    text_column(out, "VER", VERSIONS_COLUMNS, FIT_RIGHT);
    text_column(out, "SIZE", SIZE_COLUMNS, FIT_RIGHT);
    text_column(out, "TIME", TIME_COLUMNS, FIT_RIGHT);
    buf_add_text(out, "BY");
}

/* A file that was there before the run is as it was first found, until something changes it. */
static const struct file_state *state_now(const struct run *r, uint32_t file)
{
    const struct file_index *x = &r->index.files;
    const struct file_state *state = file_state_at(x, file, r->cursor);

    if (state || !x->files[file].original)
        return state;
    for (state = &x->states[x->files[file].latest]; state->previous;)
        state = &x->states[state->previous];
    return state;
}

static const char *state_name(const struct file *file, const struct file_state *state)
{
    if (!state)
        return DIM "not yet";
    if (!state->changed)
        return DIM "unchanged";
    if (!state->present)
        return state->moved ? ACCENT "renamed" : REMOVED "deleted";
    return file->original ? WARN "modified" : GOOD "created";
}

static void add_name(struct buf *out, const struct run *r, uint32_t number)
{
    AUTO(buf_free) struct buf path = { 0 };

    file_path(&r->index.files, number, &path);
    phrase_path(out, r, buf_span(&path));
    buf_add_text(out, r->index.files.files[number].folder ? "/" : "");
}

static void row(struct run *r, const struct seqs *items, size_t index, int width, struct buf *out)
{
    uint32_t number = items->items[index];
    const struct file *file = &r->index.files.files[number];
    const struct file_state *state = state_now(r, number);

    text_column(out, state_name(file, state), STATE_COLUMNS, FIT_LEFT);
    size_t from = out->len;

    buf_add_text(out, state ? PLAIN : DIM);
    add_name(out, r, number);
    if (file->ran_seq && file->ran_seq <= r->cursor)
        buf_add_text(out, WARN " (ran)");
    text_resize(out, from, path_columns(width), FIT_TAIL);
    if (!state)
        return;
    const struct event *content = run_event(r, state->content_seq);

    buf_add_text(out, PLAIN " ");
    text_column(out, state->versions ? format_count(state->versions).text : "", VERSIONS_COLUMNS,
                FIT_RIGHT);
    text_column(out,
                event_has(content, FIELD_SIZE)
                    ? format_size((uint64_t)event_int(content, FIELD_SIZE)).text
                    : "",
                SIZE_COLUMNS, FIT_RIGHT);
    if (state->seq > r->cursor)
        return;
    buf_add_text(out, DIM);
    phrase_time(out, run_time_ns(r, state->seq), TIME_COLUMNS);
    buf_add_char(out, ' ');
    phrase_program(out, r, index_moment(&r->index, state->seq)->exec_seq);
}

static void preview(struct run *r, uint32_t number, struct buf *title, struct buf *out)
{
    const struct file_state *state = state_now(r, number);
    const struct event *e = run_event(r, state ? state->content_seq : 0);
    struct content_ref ref;

    buf_add_text(title, BOLD);
    add_name(title, r, number);
    if (state && !state->present)
        buf_add_text(title, DIM " · as it was before it went");
    if (!state) {
        buf_add_text(out, DIM " The run has not made it yet.\n");
    } else if (event_content(e, &ref)) {
        content_add(out, r->tape, &ref, CONTENT_NUMBERED, CONTENT_PREVIEW_BYTES);
    } else if (e->kind == EV_FILE_SYMLINK) {
        buf_add_text(out, DIM " A link to " PLAIN);
        text_job(out, event_bytes(e, FIELD_TO));
    } else {
        buf_add_text(out, r->index.files.files[number].folder ? DIM " A folder.\n"
                                                              : DIM
                              " No content is recorded by now.\n");
    }
}

static bool act(struct ui *ui, const struct seqs *items, size_t index, enum action action)
{
    AUTO(buf_free) struct buf path = { 0 };
    struct run *r = ui->run;
    uint32_t number = items->items[index];
    const struct file_index *x = &r->index.files;
    const struct file_state *state = state_now(r, number);

    if (action == ACT_OPEN) {
        ui_push(ui, versions_view(r, number));
    } else if (action == ACT_LINEAGE) {
        file_path(x, number, &path);
        ui_push(ui, lineage_view(r, buf_span(&path),
                                 state && state->present && !r->following ? r->cursor : 0));
    } else if (action == ACT_TO_TIMELINE) {
        state = state ?: &x->states[x->files[number].latest];
        ui_follow_link(ui, (struct link){ state->seq, TAB_TIMELINE });
    } else {
        return false;
    }
    return true;
}

static uint32_t item_of(const struct moment *m)
{
    return m->file;
}

struct view *files_view(void)
{
    static const enum action hints[] = {
        ACT_OPEN,    ACT_LINEAGE, ACT_NEXT_WRITE, ACT_TO_TIMELINE, ACT_SEARCH,
        ACT_EARLIER, ACT_LATER,   ACT_SHELL,      ACT_NONE,
    };
    static const struct table_ops ops = {
        hints,   DIM "The run changed no file, and read only routine ones.",
        false,   fill,
        heading, row,
        preview, act,
        item_of,
    };

    return table_view(&ops);
}
