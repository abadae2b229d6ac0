/* The bytes are untrusted. This follows only strings and brackets; the parser judges the rest. */
#include "broker/mcp/frame.h"

#include "base/cleanup.h"

#define ID_KEY "\"id\":"

static void refuse(struct mcp_frame *f, const char *fault)
{
    if (!f->fault)
        f->fault = fault;
    buf_free(&f->line);
}

static void end_member(struct mcp_frame *f)
{
    size_t skip = strlen(ID_KEY);

    if (span_starts(buf_span(&f->member), ID_KEY) && f->member.len <= skip + FRAME_MAX_ID_BYTES) {
        buf_clear(&f->id);
        buf_add(&f->id, f->member.data + skip, f->member.len - skip);
    }
    buf_clear(&f->member);
}

static void keep(struct mcp_frame *f, char c)
{
    if (f->depth == 1 && f->member.len <= strlen(ID_KEY) + FRAME_MAX_ID_BYTES)
        buf_add_char(&f->member, c);
}

static void scan(struct mcp_frame *f, char c)
{
    if (f->in_string) {
        f->in_string = f->escaped || c != '"';
        f->escaped = !f->escaped && c == '\\';
        keep(f, c);
    } else if (c == '{' || c == '[') {
        keep(f, c);
        f->values++;
        if (++f->depth > FRAME_MAX_DEPTH && !f->fault)
            refuse(f, "it is nested more than 64 levels deep");
    } else if (c == '}' || c == ']' || c == ',') {
        if (f->depth == 1)
            end_member(f);
        if (c == ',')
            f->values++;
        else if (f->depth)
            f->depth--;
    } else if (c != ' ' && c != '\t' && c != '\r') {
        f->in_string = c == '"';
        keep(f, c);
    }
}

bool mcp_frame_feed(struct mcp_frame *f, struct span *input)
{
    size_t available = input->len;
    struct span piece;

    if (!span_split(input, '\n', &piece))
        return false;
    for (size_t i = 0; i < piece.len; i++)
        scan(f, piece.data[i]);
    if (f->line.len + piece.len > FRAME_MAX_BYTES)
        refuse(f, "it is longer than 16 MiB");
    if (f->values > FRAME_MAX_VALUES)
        refuse(f, "it has more than 100,000 values");
    if (!f->fault)
        buf_add_span(&f->line, piece);
    return piece.len < available;
}

json_t *mcp_frame_id(const struct mcp_frame *f)
{
    json_t *id = json_loadb(buf_text(&f->id), f->id.len, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);

    if (json_is_string(id) || json_is_integer(id))
        return id;
    json_decref(id);
    return NULL;
}

void mcp_frame_reset(struct mcp_frame *f)
{
    buf_free(&f->line);
    buf_free(&f->member);
    buf_free(&f->id);
    *f = (struct mcp_frame){ 0 };
}
