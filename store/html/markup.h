/*
 * The page's state, and the only ways in which text from a tape gets onto it. That text is always
 * the content of an element or a quoted title, and never a name, a link or a style.
 */
#pragma once

#include "store/export/export.h"
#include "store/summary.h"

struct page {
    FILE *out;
    struct tape *tape;
    const struct verify_report *report;
    struct summary summary;
    struct buf scratch;
};

/*
 * Writes markup, which must be a literal. Beside %d and %f, it takes
 *     %t  a string that is untrusted, which is masked and escaped; NULL is empty
 *     %p  a path likewise, shown from the workspace
 *     %m  a string that is our own markup
 */
void html(struct page *p, const char *markup, ...);
/* Untrusted text of several lines, which the caller has masked. */
void html_lines(struct page *p, struct span text);
/* Says how many items of a list are not shown, if any, and which command has them all. */
void html_cut(struct page *p, uint64_t shown, uint64_t total, const char *command);
/* An event's kind in plain words; the kind itself if there are none. */
const char *html_activity(const char *kind);

/* Each writes what is inside one section. */
int html_timeline(struct page *p, struct error *err);
int html_changes(struct page *p, struct error *err);
int html_network(struct page *p, struct error *err);
int html_charts(struct page *p, struct error *err);
int html_output(struct page *p, struct error *err);
