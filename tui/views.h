/* Every view, each in a file of its name. */
#pragma once

#include "tui/ui.h"

struct view *runs_view(void);

struct view *overview_view(void);
struct view *timeline_view(void);
struct view *processes_view(void);
struct view *files_view(void);
struct view *network_view(void);
struct view *terminal_view(void);
struct view *charts_view(void);

struct view *versions_view(struct run *r, uint32_t file);
struct view *lineage_view(struct run *r, struct span path, uint32_t seq);
struct view *player_view(const struct tui_play *options);

/* The pager takes over a styled title, and a document's text or a task whose state starts with one.
 */
struct view *pager_view(struct buf *title, struct buf *text);
struct view *pager_view_of_task(struct buf *title, struct task *task);
struct view *pager_view_of_help(void);
bool pager_shows_help(const struct view *v);
