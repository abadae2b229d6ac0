/* A problem's detail may quote the request, which is untrusted. */
#include "broker/http/problem.h"

#include "store/json.h"

#define AS_ROW(tag, status, type, title) { status, "urn:sandtape:problem:" type, title },
static const struct {
    int status;
    const char *type, *title;
} problems[] = { PROBLEMS(AS_ROW) };

int problem_status(enum problem problem)
{
    return problems[problem].status;
}

json_t *problem_json(enum problem problem, const char *detail)
{
    return json_pack("{ss ss si so}", "type", problems[problem].type, "title",
                     problems[problem].title, "status", problems[problem].status, "detail",
                     json_from_bytes(span_of(detail)));
}
