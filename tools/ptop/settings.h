#pragma once

/*
 * What ptop's view remembers, in the file that auscult(5) describes. Options go through this too.
 */

#include "libcore/instruments/tasks/report/process_list.h"

struct settings {
    struct list_style style;
    int64_t interval_ns;
    bool short_header;
};

struct settings settings_default(void);

/* Sets one from its text. The error does not name it. */
bool settings_set(struct settings *settings, const char *key, const char *text,
                  struct error *error);

/* A bad line is passed over, and the first is the error. Changes `text`. */
bool settings_parse(struct settings *settings, struct buffer *text, struct error *error);
void settings_write(const struct settings *settings, struct buffer *out);

/* These two wait only so long for the disk. No file is no failure. */
bool settings_load(struct settings *settings, struct error *error);
bool settings_save(const struct settings *settings, struct buffer *path, struct error *error);
