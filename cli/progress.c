/* The line that says how far long work has come. */
#include "base/clock.h"
#include "base/mem.h"
#include "base/units.h"
#include "cli/print.h"

void progress_update(void *progress, uint64_t done, uint64_t total)
{
    struct progress *p = progress;
    int64_t now_ns = clock_monotonic_ns();

    if (!p->next_ns)
        p->next_ns = now_ns + NS_PER_S;
    if (now_ns < p->next_ns || pager_width() || !print_is_terminal(stderr) || print_is_dumb())
        return;
    p->next_ns = now_ns + 100 * NS_PER_MS;
    p->shown = true;
    if (total)
        fprintf(stderr, "\r%s: %d%%\033[K", p->label,
                (int)(100.0 * (double)MIN(done, total) / (double)total));
    else
        fprintf(stderr, "\r%s: %s\033[K", p->label, format_count(done).text);
}

void progress_end(struct progress *p)
{
    if (p->shown)
        fputs("\r\033[K", stderr);
    p->shown = false;
}
