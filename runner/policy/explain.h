/* A policy in plain words, and what in it is probably a mistake on this machine. */
#pragma once

#include "runner/policy/policy.h"

/* Its texts quote the policy: mask and escape them for display. A zeroed one is empty. */
struct explanation {
    struct explanation_line {
        const char *topic; /* lines of one topic are together */
        char *text;
    } * lines;
    size_t line_count;
    struct strlist warnings;
};

/* Takes a validated policy. Looks at its paths and variables, and changes nothing. */
void policy_explain(const struct policy *p, struct explanation *out);
void explanation_free(struct explanation *e); /* also serves AUTO */
