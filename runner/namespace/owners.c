/* Events do not say whose a new file is, so for a job with many users the tape's end does. */
#include "base/mem.h"
#include "runner/namespace/state.h"
#include "runner/namespace/walk.h"
#include "store/json.h"

#define MAX_LIST_BYTES (4U << 20)
#define NOBODY 65534

struct listing {
    const struct identity *id;
    const char *folder;
    struct buf items;
};

static unsigned inside(unsigned host_id, unsigned roots)
{
    if (host_id == roots)
        return 0;
    return host_id - SANDBOX_ID_BASE < SANDBOX_ID_COUNT ? host_id - SANDBOX_ID_BASE : NOBODY;
}

static int list_owner(void *context, const struct walk_entry *e)
{
    struct listing *l = context;
    unsigned uid = inside(e->st.st_uid, l->id->host_uid);
    unsigned gid = inside(e->st.st_gid, l->id->host_gid);

    /* A device is the overlay's mark of a deletion. */
    if ((uid || gid) && !S_ISCHR(e->st.st_mode))
        buf_printf(&l->items, "%u:%u %s/%s%c", uid, gid, l->folder, e->path, 0);
    return l->items.len > MAX_LIST_BYTES ? -EFBIG : 0;
}

void sandbox_list_owners(const struct sandbox *s, json_t *details)
{
    struct listing l = { .id = &s->id };
    int rc = 0;

    if (!s->id.is_root || !s->id.has_range)
        return;
    for (size_t i = 0; rc == 0 && i < s->target.place_count; i++) {
        const struct recorder_place *place = &s->places[i];

        l.folder = place->path[1] ? place->path : "";
        if (strcmp(place->path, s->view.workspace) != 0)
            rc = walk_folder(place->upper_fd, &(struct walk_visitor){ list_owner, NULL, &l });
    }
    if (rc < 0)
        json_object_set_new(details, "owners_cut", json_true());
    else if (l.items.len)
        json_set_list(details, "owners", buf_span(&l.items));
    buf_free(&l.items);
}
