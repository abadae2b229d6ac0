/* Names come from clients, and are untrusted. */
#include "broker/reference.h"

#define CITATION_PREFIX "sandtape:"

static bool split_citation(struct span name, struct span *id)
{
    struct span prefix;
    uint8_t digest[16];

    return span_starts(name, CITATION_PREFIX) &&
           span_take(&name, strlen(CITATION_PREFIX), &prefix) && span_split(&name, ':', id) &&
           hex_decode(name, digest, sizeof(digest));
}

int reference_id(struct span name, char id[RUN_ID_LEN + 1], struct error *err)
{
    struct span found;

    if (!split_citation(name, &found))
        found = name;
    if (!run_id_valid(found))
        return error_fail(err, EINVAL,
                          "'%.*s' is neither a run's ID of 16 characters nor a citation of the "
                          "form sandtape:ID:DIGEST",
                          (int)(name.len < 80 ? name.len : 80), name.data ? name.data : "");
    memcpy(id, found.data, RUN_ID_LEN);
    id[RUN_ID_LEN] = '\0';
    return 0;
}

int reference_open(struct store *store, const char *name, struct tape **out, struct error *err)
{
    char id[RUN_ID_LEN + 1];
    int rc = reference_id(span_of(name), id, err);

    if (rc == 0)
        rc = tape_open(store, name, out, err);
    if (rc != -ENOENT)
        return rc;
    if (err)
        err->remedy[0] = '\0';
    return error_fail(err, rc, "there is no run %s", id);
}
