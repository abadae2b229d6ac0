/* How an image gets into the store: made aside as a draft, then moved into place at once. */
#pragma once

#include "runner/image/image.h"

struct draft {
    struct store *store;
    char *name; /* of its folder in images/; NULL when there is none */
    int images_fd;
    int fd; /* locked while it lasts */
};

/* Also removes the drafts of commands that were killed. */
int draft_open(struct store *store, struct draft *out, struct error *err);
void draft_discard(struct draft *d); /* accepts a zeroed or published one; also serves AUTO */
/* The draft holds "root". `facts` has the digest, and gains `created`, `name` and `replaced`. */
int draft_publish(struct draft *d, const char *name, json_t *facts, struct error *err);

int shelf_check_name(const char *name, struct error *err);
/* Sets `key` to "sha256:HEX". */
void shelf_set_digest(json_t *facts, const char *key, const struct hash *digest);
/* Takes HEX or sha256:HEX. */
bool shelf_parse_digest(const char *text, struct hash *out);
/* The member's text, or "". */
const char *shelf_text(const json_t *object, const char *key);
