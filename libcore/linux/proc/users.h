#pragma once

/* User names, from a name service that may take for ever. It belongs to one thread. */

#include <sys/types.h>

#include "libcore/base/error.h"
#include "libcore/base/map.h"
#include "libcore/base/vec.h"
#include "libcore/record/snapshot.h"

/* Zero is one that has been asked nothing. */
struct users {
    struct map asked;
    VEC(uid_t) wanted;
    struct worker *lookup; /* at most one is under way */
};

void users_free(struct users *users);
void users_want(struct users *users, uid_t uid);
/* Waits a moment for names, and adds an entry for each that has come. The rest come later. */
void users_collect(struct users *users, struct buffer *out);

/* A name or a number. */
bool users_parse(const char *text, uid_t *uid, struct error *error);
