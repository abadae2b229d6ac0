/* The change from one tape to the next, made while nothing in the box runs. */
#include "base/clock.h"
#include "runner/box/state.h"
#include "runner/gateway/gateway.h"
#include "store/json.h"

void cut_prepare(struct keeper *k)
{
    struct error err;

    if (k->dead)
        return;
    if (!k->stopping) {
        k->empty = standstill_begin(&k->standstill) == 0;
        return;
    }
    sandbox_kill(k->parts.sandbox);
    sandbox_wait(k->parts.sandbox);
    gateway_finish(k->run->gateway);
    k->dead = true;
    keeper_fail(k, recorder_finish(k->parts.recorder, &err), &err);
}

/* Without its files, the next tape could not say what was there before it. */
static void save_files(struct keeper *k)
{
    struct error err;
    int rc = k->overgrown ? 0 : layer_save(k->layer, recorder_tree(k->parts.recorder), &err);

    if (rc == 0)
        return;
    k->overgrown = true;
    rc = error_wrap(&err, rc, "the box was stopped, and has lost its latest changes");
    error_remedy(&err, "The tape has them: see `sandtape checkout`.");
    keeper_fail(k, rc, &err);
}

int cut_finish(struct keeper *k, struct run_end *end, struct error *err)
{
    gauge_read(k, !k->dead);
    if (k->stopping)
        cut_prepare(k);
    bool lives = !k->dead;

    if (lives)
        recorder_cut_begin(k->parts.recorder);
    gauge_finish(k, end);
    save_files(k);
    /* A later tape must not lean on files that were not saved. */
    if (k->stopping)
        sandbox_kill(k->parts.sandbox);
    bool had_tape = reel_is_open(k->reel);
    int rc = reel_seal(k->reel, end, err);

    if (lives)
        recorder_cut_end(k->parts.recorder);
    k->cut_at_ns = clock_monotonic_ns();
    keeper_fail(k, rc, err);
    if (rc == 0 && had_tape) {
        json_set_int(k->folder.facts, "runs", folder_number(&k->folder, "runs") + 1);
        keeper_save_facts(k);
    }
    return rc;
}

int cut_background(struct keeper *k, struct error *err)
{
    AUTO(run_end_free) struct run_end end = { .status = RUN_EXITED };

    if (k->empty && !k->stopping && !reel_is_open(k->reel))
        return 0;
    cut_prepare(k);
    leftovers_attend(k);

    int rc = cut_finish(k, &end, err);

    if (rc == 0 && k->failure)
        *err = k->cause;
    return rc < 0 ? rc : k->failure;
}

void cut_release(struct keeper *k)
{
    if (!k->paused)
        standstill_end(&k->standstill);
}
