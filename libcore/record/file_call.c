#include "libcore/record/file_call.h"

const struct file_call file_call_unknown = {
    .pid = -1,
    .tid = -1,
    .name = "",
    .elapsed_ns = -1,
    .blocked_ns = -1,
    .fd = -1,
    .new_fd = -1,
    .bytes = -1,
    .offset = -1,
    .length = -1,
    .mode = -1,
    .uid = -1,
    .gid = -1,
    .sector = -1,
};
