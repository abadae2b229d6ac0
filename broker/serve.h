/* The HTTP broker as a whole. */
#pragma once

#include "broker/config.h"
#include "store/store.h"

/*
 * Serves until SIGTERM or SIGINT, and then until its running jobs have ended. Once it is ready it
 * prints `listening on URL` for each address. SIGHUP loads the TLS certificate again.
 */
int broker_serve(struct store *store, const struct broker_config *config, struct error *err);
