/* The handlers that routes.c lists, and what they need of each other. */
#pragma once

#include "broker/api/call.h"

void get_health(struct call *c);
void get_document(struct call *c);
void get_key(struct call *c);
void get_tenant(struct call *c);
void get_runtimes(struct call *c);
void get_metrics(struct call *c);

void begin_input(struct call *c);
void post_input(struct call *c);
void get_inputs(struct call *c);
void get_input(struct call *c);
void get_input_content(struct call *c);
void delete_input(struct call *c);

void post_job(struct call *c);
void get_jobs(struct call *c);
void get_job(struct call *c);
void get_job_code(struct call *c);
void cancel_job(struct call *c);
void approve_job(struct call *c);
void deny_job(struct call *c);
void get_job_events(struct call *c);
void get_job_output(struct call *c);
void get_job_artifact(struct call *c);
void get_job_tape(struct call *c);

void post_box(struct call *c);
void get_boxes(struct call *c);
void get_box(struct call *c);
void delete_box(struct call *c);
void exec_in_box(struct call *c);
void pause_box(struct call *c);
void resume_box(struct call *c);
void snapshot_box(struct call *c);
void begin_box_file(struct call *c);
void put_box_file(struct call *c);
void get_box_file(struct call *c);
void get_box_tape(struct call *c);
void get_snapshots(struct call *c);
void delete_snapshot(struct call *c);

/* The box that the path names, as its tenant sees it. */
json_t *call_box(struct call *c);
/* Replies with what the tenant may know of a box's failure, or returns it for the log. */
int feed_box_failure(struct feed *f, int rc);

/* Submits a body of the form that POST /jobs takes; with a box's view, its code is a shell line. */
void job_submit(struct call *c, const json_t *body, const json_t *box);
/* False unless the runtime is granted, and if need be allows boxes. */
bool runtime_find_granted(struct call *c, const char *name, bool for_box, struct runtime_list *out);

/* Sends the body to a file, which goes with the call unless it is made an input. */
void upload_begin(struct call *c, const char *name);
int upload_open(const struct upload *u, struct error *err); /* that file, for reading */
void upload_add(struct call *c, struct span piece);
int64_t upload_reserved_bytes(const struct upload *u);
void upload_free(void *upload); /* accepts NULL */

/* Replies with `c->job`: at once, or as `wait` asks, when it has ended. */
void job_reply(struct call *c, int status);
void job_reply_now(struct call *c); /* ends such a wait */

/* A job for a list; as the state has it; and, for a feed, with what its tapes add. */
json_t *job_view_brief(const struct job *j);
json_t *job_view(const struct job *j);
int job_view_whole(struct store *store, const struct job *j, json_t **out, struct error *err);

/* A job that a feed has taken over from its call. */
struct reading {
    struct store *store;
    struct job job;
    int status;
    json_t *artifact; /* borrowed from the job */
    uint64_t kinds;   /* of events */
    int64_t after;    /* the last `seq` that the client has */
};

/* Moves the call's job into a copy of `how`, and has `write` reply. */
void reading_start(struct call *c, const struct reading *how,
                   int (*write)(struct feed *f, void *reading, struct error *err));
