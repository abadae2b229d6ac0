/* The inputs of a recorded run, ready to be served to a second one. They are untrusted. */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"
#include "base/strlist.h"
#include "recorder/input_log.h"

struct answers;

struct answers *answers_new(void);
void answers_free(struct answers *p);
DEFINE_DROP(answers_drop, struct answers *, answers_free)

/* Copies the content of the next replay.inputs event; -EBADMSG or -EFBIG if it cannot be used. */
int answers_add(struct answers *p, struct span content, struct error *err);

/* Why the recorded inputs are not whole, or NULL. */
const char *answers_cut(const struct answers *p);

/*
 * Visits each name that the job looked at or passed through and that existed before the run,
 * folders before what they hold, perhaps more than once. A file that the job only looked at is
 * here and in no event. The paths are as untrusted as the rest. Nonzero ends the visit.
 */
typedef int answers_name_fn(void *context, struct span path, const struct log_name *name,
                            struct span target);
int answers_names(const struct answers *p, answers_name_fn *visit, void *context);

/* Lets the job see the real status of files with this last name, because one was replaced. */
void answers_exempt(struct answers *p, struct span name);

/* Called on the sensor's thread while a new program is stopped; `stream` is its LOG_EXEC's result.
 */
typedef void answers_exec_fn(void *context, uint32_t stream, pid_t tid);
void answers_watch_execs(struct answers *p, answers_exec_fn *watch, void *context);

/* What answers_add and answers_exempt were given, to make a copy in a guest. */
struct span answers_log(const struct answers *p);
const struct strlist *answers_exempted(const struct answers *p);

/* Makes every input available again, for another run. */
void answers_rewind(struct answers *p);

/* After a run: how far the job strayed from the recorded inputs. */
struct answers_report {
    uint64_t served;
    uint64_t missed_clocks; /* readings past the last recorded one; time went on from there */
    uint64_t missed;        /* other inputs that the tape does not have; the real ones were given */
    uint64_t moved_ids;     /* processes and threads that did not get their recorded ID */
    char first_missed[256]; /* such as "getrandom by process 7"; untrusted */
};

const struct answers_report *answers_report(const struct answers *p);

/* The rest is for the ptrace sensor. */

/* Which recorded thread a thread stands for; zero for none. */
struct answers_place {
    uint32_t stream, image;
};

struct answer {
    int64_t result;
    struct span data;
};

enum answers_scope {
    SCOPE_THREAD,
    SCOPE_PROCESS, /* the thread's own first: a pool may hand work to any of its threads */
    SCOPE_RUN,     /* and then anybody's */
};

/* The next unused answer to this question; with `use`, it is then used up. */
bool answers_next(struct answers *p, struct answers_place place, enum answers_scope scope,
                  unsigned call, struct span key, bool use, struct answer *out);
/* The last answer that the process was given to this question. */
bool answers_last(struct answers *p, struct answers_place place, unsigned call, struct span key,
                  struct answer *out);
void answers_note_exec(const struct answers *p, uint32_t stream, pid_t tid);
bool answers_is_exempt(const struct answers *p, struct span name);
uint32_t answers_highest_id(const struct answers *p);
struct answers_report *answers_tally(struct answers *p);
