#include "libcore/instruments/probe/model/probe.h"

const char *const provider_names[PROVIDERS] = {"syscall", "tracepoint", "pid",
                                               "usdt",    "kernel",     "profile"};

void probe_set_free(struct probe_set *set)
{
    vec_each (file, &set->files)
        close_fd(&file->fd);
    vec_free(&set->probes);
    vec_free(&set->sites);
    vec_free(&set->arguments);
    vec_free(&set->files);
    vec_free(&set->omissions);
    intern_free(&set->texts);
}
