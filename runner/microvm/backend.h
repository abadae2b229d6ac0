/* The microVM backend: the namespace backend in a guest, with the gateway and the tape outside. */
#pragma once

#include "runner/backend.h"

extern const struct backend_ops microvm_backend;
