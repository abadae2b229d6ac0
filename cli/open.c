/* Opens the store and one tape of it. */
#include "cli/open.h"

int run_open(const char *name, struct opened_run *out, struct error *err)
{
    int rc = store_open(false, &out->store, err);

    return rc < 0 ? rc : tape_open(out->store, name, &out->tape, err);
}

void run_close(struct opened_run *run)
{
    tape_drop(&run->tape);
    store_drop(&run->store);
    *run = (struct opened_run){ 0 };
}
