/* Tries each thing that sandtape can use on this host, as this user. */
#pragma once

#include <jansson.h>

#include "base/buf.h"

/*
 * A new object: "ready" (a job can run), "sensor" (that a run would take, or null), "privileged",
 * "container", "kernel", and "checks", each with "name", "title", "available", "required",
 * "detail", and where it is not available, "cost" and "remedy".
 */
json_t *doctor_examine(void);

/* Appends the profile that lets this very program make user namespaces under AppArmor. */
int doctor_apparmor_profile(struct buf *out, struct error *err);
