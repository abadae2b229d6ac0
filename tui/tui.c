/* The loop: read a key, or do a slice of work when there is none, and draw what has changed. */
#include "tui/tui.h"

#include <malloc.h>
#include <signal.h>
#include <stdio.h>

#include "base/clock.h"
#include "tui/control.h"
#include "tui/frame.h"
#include "tui/views.h"

enum {
    IDLE_MS = 250,
    TASK_POLL_MS = 10,
    BUSY_REDRAW_MS = 100,
    EXIT_PATIENCE_MS = 100,
    LARGE_BLOCK_BYTES = 1 << 20,
};

bool tui_has_terminal(void)
{
    return display_is_present();
}

static int wait_ms(const struct ui *ui)
{
    int64_t left_ms = (ui->redraw_due_ns - clock_monotonic_ns()) / NS_PER_MS;

    if (ui->run && run_is_busy(ui->run))
        return 0;
    return (int)MAX(MIN(left_ms + (left_ms > 0), task_any_running() ? TASK_POLL_MS : IDLE_MS), 0);
}

static void work(struct ui *ui)
{
    if (ui->run && run_work(ui->run, ui_slice_end_ns())) {
        control_resume(ui);
        ui_again(ui, run_is_busy(ui->run) ? BUSY_REDRAW_MS : 0);
    }
}

static void loop(struct ui *ui)
{
    unsigned endings = task_endings();

    while (!ui->quit) {
        if (endings != task_endings())
            ui_again(ui, 0);
        endings = task_endings();
        work(ui);
        if (clock_monotonic_ns() >= ui->redraw_due_ns) {
            ui->redraw_due_ns = INT64_MAX;
            frame_draw(ui);
        }
        struct input input = display_read(wait_ms(ui));

        if (input.kind != INPUT_NONE) {
            control_input(ui, input);
            ui_again(ui, 0);
        }
    }
}

static int session(struct ui *ui, struct error *err)
{
    int rc = display_open(err);

    /* A fixed threshold lets the index grow in place, without leaving copies behind in the heap. */
    mallopt(M_MMAP_THRESHOLD, LARGE_BLOCK_BYTES);

    if (rc == 0)
        loop(ui);
    int ended_by = display_close();

    ui_free(ui);
    if (ended_by)
        raise(ended_by);
    for (int waited_ms = 0; task_any_running(); waited_ms++) {
        /* Exit handlers would pull the libraries away from under a task that still runs. */
        if (waited_ms == EXIT_PATIENCE_MS)
            _exit(0);
        usleep(1000);
    }
    return rc;
}

int tui_browse(struct store *store, const char *run, struct error *err)
{
    struct ui ui = { .store = store };
    int rc = run ? ui_open_run(&ui, run, err) : 0;

    return rc < 0 ? rc : session(&ui, err);
}

int tui_play(struct store *store, const char *run, const struct tui_play *options,
             struct error *err)
{
    struct ui ui = { .store = store, .only_plays = true };
    int rc = ui_open_run(&ui, run, err);

    if (rc < 0)
        return rc;
    ui_push(&ui, player_view(options));
    return session(&ui, err);
}
