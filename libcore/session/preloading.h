#pragma once

/* Gets one of our libraries into a command that is yet to be launched. */

#include "libcore/base/buffer.h"
#include "libcore/base/error.h"
#include "libcore/symbol/image.h"

/* Whether a program is setuid or setgid, or has capabilities. */
bool preloading_is_privileged(const char *path);
/* Why the loader would not preload into a program, or NULL. `image` is NULL if it is not ELF. */
const char *preloading_obstacle(const char *path, const struct image *image);
/* Sets `variable` in our environment to the library, followed by what LD_PRELOAD has. */
bool preloading_set(const char *library, const char *variable, struct error *error);
