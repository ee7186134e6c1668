#pragma once

/*
 * A tracefs instance of our own. The top-level buffer is never touched, and where tracefs is not
 * mounted it is reached through a mount that is attached nowhere.
 *
 * An instance outlives a SIGKILL, but the kernel then stops it and frees its buffer, and the next
 * one to be opened removes it.
 */

#include "libcore/base/buffer.h"
#include "libcore/base/error.h"

struct tracefs_instance {
    int root, directory;
    int free_buffer; /* when this file is closed, the kernel stops the instance */
    char name[32];   /* also the group of its event probes */
    bool has_probes;
};

/* It records nothing yet, and its clock is that of clock_now_ns(). Close it on failure too. */
bool tracefs_open(struct tracefs_instance *instance, size_t cpu_buffer_bytes, struct error *error);
/* The top level, only to read what events there are. */
bool tracefs_open_top(struct tracefs_instance *instance, struct error *error);
void tracefs_close(struct tracefs_instance *instance);

/* Files of the instance. Failure leaves its reason in errno. */
bool tracefs_write(const struct tracefs_instance *instance, const char *file, const char *text);
bool tracefs_read(const struct tracefs_instance *instance, const char *file, struct buffer *text);
/* Words the failure of either, and returns false. */
bool tracefs_fail(const char *file, struct error *error);

/* Defines the event "NAME" in the instance's group, if the kernel has event probes. */
bool tracefs_add_probe(struct tracefs_instance *instance, const char *name, const char *definition);
