/* A pod can add no key of its own choosing to what is sealed, and replace none of the broker's. */
#include "runner/pod/place.h"

#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "runner/microvm/wire.h"
#include "store/json.h"

enum shape {
    TEXT,
    TEXTS,
    NUMBER,
    FLAG,
};

struct member {
    const char *name;
    enum shape shape;
};

static const struct member of_machine[] = {
    { "hostname", TEXT },      { "kernel", TEXT }, { "machine", TEXT },  { "uid", NUMBER },
    { "stack_bytes", NUMBER }, { "notes", TEXTS }, { "streams", TEXTS }, { 0 },
};

static const struct member of_sandbox[] = {
    { "privileged", FLAG }, { "uid", NUMBER },
    { "gid", NUMBER },      { "host_uid", NUMBER },
    { "seccomp", TEXT },    { "landlock", NUMBER },
    { "scratch", TEXT },    { "disk_limit", TEXT },
    { "workspace", TEXT },  { "writable", TEXTS },
    { "read_only", TEXTS }, { "toolchains", TEXTS },
    { "hidden", TEXTS },    { 0 },
};

void place_format(const json_t *details, struct buf *out)
{
    AUTO(json_drop) json_t *place = json_deep_copy(details);
    struct utsname host = { 0 };
    struct rlimit stack = { 0 };

    uname(&host);
    getrlimit(RLIMIT_STACK, &stack);
    json_set_bytes(place, "hostname", span_of(host.nodename));
    json_set_bytes(place, "kernel", span_of(host.release));
    json_set_bytes(place, "machine", span_of(host.machine));
    json_set_int(place, "uid", geteuid());
    json_set_int(place, "stack_bytes", (int64_t)stack.rlim_cur);
    json_write(out, place, false);
}

static bool has_shape(const json_t *value, enum shape shape)
{
    if (shape != TEXTS)
        return shape == TEXT     ? json_is_string(value)
               : shape == NUMBER ? json_is_integer(value)
                                 : json_is_boolean(value);
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!json_is_string(json_array_get(value, i)))
            return false;
    return json_is_array(value);
}

static json_t *known_members(const json_t *claimed, const struct member *known)
{
    AUTO(json_drop) json_t *object = json_object();

    for (; known->name; known++) {
        json_t *value = json_object_get(claimed, known->name);

        if (value && !has_shape(value, known->shape))
            return NULL;
        if (value)
            json_object_set(object, known->name, value);
    }
    return TAKE(object);
}

json_t *place_read(struct span text)
{
    AUTO(json_drop)
    json_t *claimed =
        text.len > WIRE_MAX_JSON_BYTES ? NULL : json_loadb(text.data, text.len, 0, NULL);
    const json_t *sandbox = json_object_get(claimed, "sandbox");
    AUTO(json_drop)
    json_t *place = json_is_object(sandbox) ? known_members(claimed, of_machine) : NULL;

    if (!place || json_object_set_new(place, "sandbox", known_members(sandbox, of_sandbox)) < 0)
        return NULL;
    return TAKE(place);
}
