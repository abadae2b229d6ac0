/* A run in the formats of other tools. Every format streams, and masks token shapes. */
#pragma once

#include <stdio.h>

#include "store/verify.h"

struct export_job {
    struct tape *tape;
    const struct verify_report *report; /* of that tape */
    FILE *out;
    void (*progress)(void *context, uint64_t done, uint64_t total); /* may be NULL */
    void *context;
};

struct export_format {
    const char *name;
    const char *suffix; /* of a file in this format */
    bool shows_damage;  /* it says itself whether the tape was altered */
    int (*write)(const struct export_job *job, struct error *err);
};

/* Ends with a NULL name. */
extern const struct export_format export_formats[];

int export_jsonl(const struct export_job *job, struct error *err);
int export_csv(const struct export_job *job, struct error *err);
int export_ocsf(const struct export_job *job, struct error *err);
int export_intoto(const struct export_job *job, struct error *err);
int export_perfetto(const struct export_job *job, struct error *err);
int export_asciicast(const struct export_job *job, struct error *err);
int export_html(const struct export_job *job, struct error *err);
