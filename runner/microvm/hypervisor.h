/* What this host has to run a guest with. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct hypervisor {
    char *qemu;
    char *virtiofsd;
    bool virtiofsd_of_qemu; /* the one that came with QEMU up to 7.2, which takes other options */
};

int hypervisor_find(struct hypervisor *out, struct error *err);
void hypervisor_free(struct hypervisor *h); /* also serves AUTO */

/* Succeeds only if a machine made with /dev/kvm really carries out an instruction. */
int hypervisor_try_kvm(struct error *err);
