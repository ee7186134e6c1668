#include "libcore/linux/proc/memory_room.h"

#include <assert.h>
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include "libcore/linux/proc/cgroup.h"
#include "libcore/linux/proc/procfs.h"

#define SCORE_PATH "/proc/self/oom_score_adj"

static uint64_t with_margin(uint64_t free_bytes, uint64_t limit_bytes)
{
    const uint64_t margin = CLAMP(limit_bytes / 16, UINT64_C(8) << 20, UINT64_C(512) << 20);
    return free_bytes - MIN(margin, free_bytes);
}

uint64_t memory_room_bytes(pid_t pid)
{
    char text[512];
    uint64_t room = UINT64_MAX, available_kib, total_kib;
    if (proc_read("/proc/meminfo", text, sizeof text) &&
        proc_field(text, "MemTotal:", &total_kib) &&
        proc_field(text, "MemAvailable:", &available_kib))
        room = with_margin(available_kib << 10, total_kib << 10);
    AUTO_VEC cgroup_memory_limits limits = {0};
    cgroup_read_memory_limits(pid, &limits);
    vec_each (limit, &limits)
        room = MIN(room, with_margin(limit->free_bytes, limit->limit_bytes));
    return room;
}

static pthread_mutex_t score_lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned raises;
static char former_score[16];

void oom_score_set(const char *score)
{
    AUTO_CLOSE int fd = open(SCORE_PATH, O_WRONLY | O_CLOEXEC);
    if (fd >= 0)
        (void)!write(fd, score, strlen(score));
}

void oom_score_raise(void)
{
    pthread_mutex_lock(&score_lock);
    if (raises++ == 0 && proc_read(SCORE_PATH, former_score, sizeof former_score))
        oom_score_set("1000");
    pthread_mutex_unlock(&score_lock);
}

void oom_score_restore(void)
{
    pthread_mutex_lock(&score_lock);
    assert(raises > 0);
    if (--raises == 0)
        oom_score_set(former_score);
    pthread_mutex_unlock(&score_lock);
}

void oom_score_restore_in_child(void)
{
    oom_score_set(former_score);
}
