/* sandtape checkpoint */
#include "cli/review.h"
#include "store/json.h"
#include "store/ledger/chronicle.h"

static int run_checkpoint(const struct cli_args *args, struct error *err)
{
    AUTO(store_drop) struct store *store = NULL;
    AUTO(buf_free) struct buf note = { 0 };
    AUTO(buf_free) struct buf verifier = { 0 };
    struct checkpoint c;
    struct public_key key;
    int rc = store_open(true, &store, err);

    if (rc < 0 || (rc = chronicle_checkpoint(store, cli_has(args, "force"), &c, &note, err)) < 0)
        return rc;
    if (!cli_has(args, "json")) {
        fputs(note.data, stdout);
        return 0;
    }
    if ((rc = key_of_store(store, &key, err)) < 0)
        return rc;
    note_verifier_key(&verifier, c.origin, &key);
    AUTO(json_drop)
    json_t *result = json_pack("{ss sI ss ss}", "origin", c.origin, "size", (json_int_t)c.size,
                               "note", note.data, "verifier_key", verifier.data);

    json_set_hash(result, "root", &c.root);
    print_json(result, true);
    return 0;
}

static const struct cli_command checkpoint = {
    .name = "checkpoint",
    .usage = "[--json] [--force]",
    .summary = "Print a signed note of the ledger, to keep elsewhere",
    .details =
        "The note is five lines. Keep it where this machine's owner cannot change it. With it,\n"
        "`verify --all --checkpoint FILE` shows up any later change to the runs so far, even\n"
        "by someone who holds the store's key.\n\n"
        "  sandtape checkpoint > checkpoint.txt",
    .group = GROUP_REVIEW,
    .options =
        (const struct cli_option[]){
            { "json", NULL, "print the note, its parts and the verifier key as JSON", 0 },
            { "force", NULL, "sign even a ledger that is known to be damaged", 0 },
            { 0 } },
    .run = run_checkpoint,
};
CLI_COMMAND(checkpoint);
