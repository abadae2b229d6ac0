/* How a guest's job ended: as the guest says, or as the host saw it if the guest failed to say. */
#include <signal.h>

#include "base/cleanup.h"
#include "runner/microvm/session.h"

/* The host ended the guest, and with it the job, if there still was one. */
static void describe_fault(struct session *s, struct sink *sink, struct run_end *end)
{
    const struct limit *timeout = &s->job->policy->limits[LIMIT_TIMEOUT];
    bool late = s->peer->ops->passed_deadline(s->peer) && s->start.limits;
    bool timed_out = late && !s->cancelled && s->deadline_ns && s->ended_ns >= s->deadline_ns;
    struct event hit = { .kind = EV_LIMIT_HIT }, gap = { .kind = EV_RECORD_GAP };

    *end = (struct run_end){ .exit_code = -1, .signal = SIGKILL, .details = json_object() };
    end->status = timed_out ? RUN_TIMEOUT : late && s->cancelled ? RUN_CANCELLED : RUN_INTERRUPTED;
    if (timed_out) {
        event_set_text(&hit, FIELD_LIMIT, policy_limit_name(LIMIT_TIMEOUT));
        event_set_int(&hit, FIELD_VALUE, (int64_t)timeout->value);
        sink_emit(sink, &hit);
        json_object_set_new(end->details, "limits_hit",
                            json_pack("[s]", policy_limit_name(LIMIT_TIMEOUT)));
    }
    event_set_text(&gap, FIELD_REASON, link_fault(s->link));
    event_set_int(&gap, FIELD_COUNT, 1);
    sink_emit(sink, &gap);
}

void session_finish(struct session *s, struct sink *sink, struct run_end *end,
                    struct job_ending *ending)
{
    if (link_fault(s->link)) {
        describe_fault(s, sink, end);
    } else {
        *end = s->end;
        end->details = TAKE(s->end.details);
        ending->broke_limit = s->ending.broke_limit;
        ending->interrupted_by_key = s->ending.interrupted_by_key && s->interrupted_by_key;
    }
    s->end.status = end->status;
    end->duration_ns = s->ended_ns - s->started_ns;
}
