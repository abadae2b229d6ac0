/* Asks the catalog, then has each tape confirm what the catalog said. */
#include "replay/which.h"

#include <stdio.h>

enum {
    ENOUGH = 1
};

struct finder {
    struct store *store;
    const struct which_search *search;
    size_t found;
    int result;
};

static int confirm(void *context, const struct catalog_run *run)
{
    struct finder *f = context;
    const struct which_search *search = f->search;
    const struct verify_options options = { .file = &search->sha256, .skip_shared = true };
    AUTO(tape_drop) struct tape *tape = NULL;
    AUTO(verify_report_free) struct verify_report report = { 0 };
    struct error err;

    if (tape_open(f->store, run->id, &tape, &err) < 0 ||
        verify_tape(tape, &options, &report, &err) < 0) {
        if (search->observer && search->observer->damaged)
            search->observer->damaged(search->observer->context, run->id, err.text);
        return 0;
    }
    if (!report.file_path && report.verdict != VERIFY_ALTERED)
        return 0;
    f->result = search->visit(search->context, &(struct which_match){ run, &report });
    return f->result || ++f->found == search->limit ? ENOUGH : 0;
}

int which_find(struct store *store, const struct which_search *search, struct error *err)
{
    AUTO(catalog_drop) struct catalog *catalog = NULL;
    const struct catalog_filter filter = { .hash = &search->sha256, .hash_written = true };
    struct finder f = { .store = store, .search = search };
    int rc = catalog_open(store, search->observer, &catalog, err);

    if (rc == 0)
        rc = catalog_list(catalog, &filter, confirm, &f, err);
    return rc < 0 ? rc : f.result;
}

static int take_id(void *id, const struct catalog_run *run)
{
    snprintf(id, RUN_ID_LEN + 1, "%s", run->id);
    return ENOUGH;
}

bool which_wrote_path(struct store *store, const char *path, char id[RUN_ID_LEN + 1])
{
    AUTO(catalog_drop) struct catalog *catalog = NULL;
    AUTO(catalog_filter_free) struct catalog_filter filter = { .limit = 1 };
    AUTO(buf_free) struct buf glob = { 0 };

    for (const char *at = path; *at; at++)
        buf_printf(&glob, strchr("*?[\\", *at) ? "\\%c" : "%c", *at);
    strlist_add(&filter.wrote, buf_text(&glob));
    return catalog_open(store, NULL, &catalog, NULL) == 0 &&
           catalog_list(catalog, &filter, take_id, id, NULL) == ENOUGH;
}
