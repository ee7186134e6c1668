#pragma once

/*
 * Put before a path in LD_PRELOAD, this hides it from musl. glibc's loader expands $LIB to a
 * directory below the root, from where the path leads back there. musl's expands nothing, and
 * passes over a preloaded library that it cannot find.
 */
#define GLIBC_ONLY_PREFIX "/$LIB/../../.."
