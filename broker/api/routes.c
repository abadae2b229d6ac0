/* Every route. A test holds this table against openapi.json. */
#include "broker/api/routes.h"

#include "base/mem.h"

__asm__(".pushsection .rodata\n"
        ".globl api_document\n"
        ".hidden api_document\n"
        "api_document: .incbin \"broker/api/openapi.json\"\n"
        ".byte 0\n"
        ".popsection");

const struct route api_routes[] = {
    { "GET", "/health", ACCESS_ANYONE, "", get_health, NULL },
    { "GET", "/openapi.json", ACCESS_ANYONE, "", get_document, NULL },
    { "GET", "/metrics", ACCESS_METRICS, "", get_metrics, NULL },
    { "GET", "/key", ACCESS_READ, "", get_key, NULL },
    { "GET", "/tenant", ACCESS_READ, "", get_tenant, NULL },
    { "GET", "/runtimes", ACCESS_READ, "", get_runtimes, NULL },

    { "POST", "/inputs", ACCESS_RUN, "name", post_input, begin_input },
    { "GET", "/inputs", ACCESS_READ, "limit,cursor", get_inputs, NULL },
    { "GET", "/inputs/{id}", ACCESS_READ, "", get_input, NULL },
    { "DELETE", "/inputs/{id}", ACCESS_RUN, "", delete_input, NULL },
    { "GET", "/inputs/{id}/content", ACCESS_READ, "", get_input_content, NULL },

    { "POST", "/jobs", ACCESS_RUN, "wait", post_job, NULL },
    { "GET", "/jobs", ACCESS_READ, "limit,cursor,status", get_jobs, NULL },
    { "GET", "/jobs/{id}", ACCESS_READ, "wait", get_job, NULL },
    { "GET", "/jobs/{id}/code", ACCESS_READ, "", get_job_code, NULL },
    { "POST", "/jobs/{id}/cancel", ACCESS_RUN, "wait", cancel_job, NULL },
    { "POST", "/jobs/{id}/approve", ACCESS_APPROVE, "wait", approve_job, NULL },
    { "POST", "/jobs/{id}/deny", ACCESS_APPROVE, "", deny_job, NULL },
    { "GET", "/jobs/{id}/events", ACCESS_READ, "kind,after", get_job_events, NULL },
    { "GET", "/jobs/{id}/output", ACCESS_READ, "stream", get_job_output, NULL },
    { "GET", "/jobs/{id}/artifacts/{path}", ACCESS_READ, "", get_job_artifact, NULL },
    { "GET", "/jobs/{id}/tape", ACCESS_READ, "", get_job_tape, NULL },

    { "POST", "/boxes", ACCESS_RUN, "", post_box, NULL },
    { "GET", "/boxes", ACCESS_READ, "", get_boxes, NULL },
    { "GET", "/boxes/{name}", ACCESS_READ, "", get_box, NULL },
    { "DELETE", "/boxes/{name}", ACCESS_RUN, "", delete_box, NULL },
    { "POST", "/boxes/{name}/exec", ACCESS_RUN, "wait", exec_in_box, NULL },
    { "POST", "/boxes/{name}/pause", ACCESS_RUN, "", pause_box, NULL },
    { "POST", "/boxes/{name}/resume", ACCESS_RUN, "", resume_box, NULL },
    { "POST", "/boxes/{name}/snapshot", ACCESS_RUN, "", snapshot_box, NULL },
    { "PUT", "/boxes/{name}/files/{path}", ACCESS_RUN, "", put_box_file, begin_box_file },
    { "GET", "/boxes/{name}/files/{path}", ACCESS_RUN, "", get_box_file, NULL },
    { "GET", "/tapes/{id}", ACCESS_READ, "", get_box_tape, NULL },
    { "GET", "/snapshots", ACCESS_READ, "", get_snapshots, NULL },
    { "DELETE", "/snapshots/{name}", ACCESS_RUN, "", delete_snapshot, NULL },
};

const size_t api_route_count = COUNT_OF(api_routes);
