/* Reads the `processes` table, and orders it as a tree, without recursion: it may be very deep. */
#include "store/summary.h"

#include "base/mem.h"
#include "store/tape_private.h"

static int64_t to_ns(int64_t us)
{
    return MAX(0, MIN(us, RUN_MAX_NS / 1000)) * 1000;
}

static struct summary_process process_from(sqlite3_stmt *row)
{
    struct summary_process p = {
        .process = (uint32_t)sqlite3_column_int64(row, 0),
        .parent = (uint32_t)sqlite3_column_int64(row, 1),
        .pid = (uint32_t)sqlite3_column_int64(row, 2),
        .path = db_column_dup(row, 3),
        .command = db_column_dup(row, 4),
        .start_seq = (uint64_t)sqlite3_column_int64(row, 5),
        .exec_seq = (uint64_t)sqlite3_column_int64(row, 6),
        .exit_seq = (uint64_t)sqlite3_column_int64(row, 7),
        .start_ns = to_ns(sqlite3_column_int64(row, 8)),
        .exit_code = sqlite3_column_int(row, 10),
        .signal = sqlite3_column_int(row, 11),
        .cpu_us = to_ns(sqlite3_column_int64(row, 12)) / 1000,
        .peak_memory_bytes = sqlite3_column_int64(row, 13),
    };

    p.end_ns = p.exit_seq ? p.start_ns + to_ns(sqlite3_column_int64(row, 9)) : -1;
    return p;
}

/* The index of an item's parent among those before it, or SIZE_MAX for a root. */
static size_t parent_of(const struct process_list *list, size_t index)
{
    uint32_t wanted = list->items[index].parent;

    for (size_t low = 0, high = index; low < high;) {
        size_t middle = low + (high - low) / 2;

        if (list->items[middle].process == wanted)
            return middle;
        if (list->items[middle].process < wanted)
            low = middle + 1;
        else
            high = middle;
    }
    return SIZE_MAX;
}

/* Parents come before their children by number, so one pass sizes subtrees and one places them. */
static void order_as_tree(struct process_list *list)
{
    AUTO(mem_drop) size_t *parents = mem_alloc((list->count + 1) * sizeof(*parents));
    AUTO(mem_drop) size_t *next_place = mem_alloc((list->count + 1) * sizeof(*next_place));
    struct summary_process *ordered = mem_alloc((list->count + 1) * sizeof(*ordered));
    size_t next_root = 0;

    for (size_t i = list->count; i-- > 0;)
        if ((parents[i] = parent_of(list, i)) != SIZE_MAX)
            list->items[parents[i]].descendants += list->items[i].descendants + 1;
    for (size_t i = 0; i < list->count; i++) {
        struct summary_process *p = &list->items[i];
        size_t *place = parents[i] == SIZE_MAX ? &next_root : &next_place[parents[i]];

        p->depth = parents[i] == SIZE_MAX ? 0 : list->items[parents[i]].depth + 1;
        ordered[*place] = *p;
        next_place[i] = *place + 1;
        *place += p->descendants + 1;
    }
    free(list->items);
    list->items = ordered;
}

int summary_processes(struct tape *t, struct process_list *out, struct error *err)
{
    static const char sql[] =
        "SELECT process, parent, pid, path, command, start_seq, exec_seq, exit_seq, start_us,"
        " duration_us, coalesce(exit_code, -1), signal, cpu_us, peak_memory_bytes"
        " FROM main.processes ORDER BY process";
    AUTO(stmt_drop) sqlite3_stmt *rows = NULL;
    struct process_list list = { 0 };
    int rc = db_prepare(t->db, sql, &rows, err);

    while (rc >= 0 && (rc = db_step(rows, err)) > 0)
        *ARRAY_PUSH(list.items, list.count) = process_from(rows);
    if (rc < 0) {
        process_list_free(&list);
        return rc;
    }
    order_as_tree(&list);
    *out = list;
    return 0;
}

void process_list_free(struct process_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free(list->items[i].path);
        free(list->items[i].command);
    }
    free(list->items);
    *list = (struct process_list){ 0 };
}
