#pragma once

/* File calls as they happen: fsusage. */

#include "libcore/model/file_call.h"
#include "tools/screens/feed.h"

enum { FILE_LOG_SIZE = 10000 };

/* The latest calls, each from file_call_copy(). */
struct file_log {
    struct file_call *calls[FILE_LOG_SIZE];
    uint64_t first, end; /* numbered from the start; call N is at N % FILE_LOG_SIZE */
};

struct files_feed {
    struct feed feed;
    bool keeps_log;
    struct file_call latest; /* of the EVENT_CALL or EVENT_LOST that is being delivered */
    struct buffer texts;
    uint64_t count, failed;
    struct file_log fresh, shown; /* calls move from one to the other when the view is filled */
};

struct files_feed *files_feed_new(bool keeps_log);
/* Moves the fresh calls to those shown. */
void files_feed_catch_up(struct files_feed *files);
