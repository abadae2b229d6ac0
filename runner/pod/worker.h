/* The process in a pod: it claims one run at its broker, and carries it out as a guest does. */
#pragma once

#include "base/error.h"

/* The hidden subcommand that calls pod_main, and the variables that it reads. */
#define POD_COMMAND "serve-pod"
#define POD_BROKER_VARIABLE "SANDTAPE_BROKER"
#define POD_RUN_VARIABLE "SANDTAPE_RUN"
#define POD_TOKEN_VARIABLE "SANDTAPE_TOKEN"

/* Succeeds once the broker has the result of the job, whatever that is. */
int pod_main(struct error *err);
