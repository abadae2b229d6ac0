/* Checkpoints as C2SP signed notes: an origin, a size and a Merkle root, signed with Ed25519. */
#pragma once

#include "store/key.h"

enum {
    NOTE_MAX_BYTES = 64 * 1024,
    ORIGIN_SIZE = 256,
};

struct checkpoint {
    char origin[ORIGIN_SIZE]; /* also the name of the key */
    uint64_t size;
    struct hash root;
};

int note_sign(struct buf *out, const struct checkpoint *c, const struct key *key,
              struct error *err);
/* Appends NAME+ID+KEY, which other tools take to check a note. */
void note_verifier_key(struct buf *out, const char *name, const struct public_key *key);

/*
 * Reads an untrusted note, which may have passed through mail or an editor. -EINVAL if it is no
 * checkpoint, -EBADMSG if a signature by one of `keys` is wrong, -ENOKEY if none of them signed.
 */
int note_open(struct span note, const struct public_key *keys, size_t key_count,
              struct checkpoint *out, struct error *err);
