/* A list of differences: adding to it, naming its parts, and its JSON. */
#include "base/mem.h"
#include "base/units.h"
#include "replay/rerun/differences.h"
#include "store/json.h"

struct difference *differences_add(struct differences *d, enum aspect aspect, const char *subject,
                                   const char *a, const char *b)
{
    if (++d->totals[aspect] > DIFFERENCES_MAX_LISTED)
        return NULL;
    struct difference *added = ARRAY_PUSH(d->items, d->count);

    added->aspect = aspect;
    added->subject = mem_strdup(subject);
    added->sides[0].text = a ? mem_strdup(a) : NULL;
    added->sides[1].text = b ? mem_strdup(b) : NULL;
    return added;
}

void differences_free(struct differences *d)
{
    for (size_t i = 0; i < d->count; i++) {
        free(d->items[i].subject);
        free(d->items[i].where);
        for (size_t side = 0; side < 2; side++) {
            free(d->items[i].sides[side].text);
            free(d->items[i].sides[side].command);
        }
    }
    free(d->items);
    strlist_free(&d->harmless);
    *d = (struct differences){ 0 };
}

const char *aspect_name(enum aspect aspect)
{
    static const char *const names[ASPECTS] = {
        [ASPECT_SETTING] = "setting",   [ASPECT_ENVIRONMENT] = "environment",
        [ASPECT_CHANCE] = "chance",     [ASPECT_INPUTS] = "inputs",
        [ASPECT_PROGRAMS] = "programs", [ASPECT_COMMANDS] = "commands",
        [ASPECT_REQUESTS] = "requests", [ASPECT_FILES] = "files",
        [ASPECT_OUTPUT] = "output",     [ASPECT_EXIT] = "exit",
    };

    return names[aspect];
}

char *ending_text(const struct run_end *end)
{
    if (end->status == RUN_EXITED)
        return mem_printf("exit %d", end->exit_code);
    if (end->status == RUN_OUT_OF_MEMORY)
        return mem_strdup("out of memory");
    return mem_strdup(end->status == RUN_SIGNALED ? format_signal(end->signal).text
                                                  : run_status_name(end->status));
}

static json_t *side_json(const struct side *side)
{
    json_t *object = side->text ? json_object() : json_null();

    if (!side->text)
        return object;
    json_set_masked(object, "text", span_of(side->text));
    json_object_set_new(object, "seq",
                        side->seq ? json_integer((json_int_t)side->seq) : json_null());
    json_object_set_new(object, "pid", side->pid ? json_integer(side->pid) : json_null());
    json_set_masked(object, "command", span_of(side->command));
    return object;
}

json_t *difference_json(const struct difference *d, const char *const side_names[2])
{
    json_t *object = json_pack("{ss}", "aspect", aspect_name(d->aspect));

    json_set_masked(object, "subject", span_of(d->subject));
    json_set_bytes(object, "where", span_of(d->where));
    for (size_t side = 0; side < 2; side++)
        json_object_set_new(object, side_names[side], side_json(&d->sides[side]));
    return object;
}
