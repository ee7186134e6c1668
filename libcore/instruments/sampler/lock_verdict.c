#include "libcore/instruments/sampler/lock_verdict.h"

#include "libcore/instruments/sampler/sampler.h"

/* Each walk marks its threads with the tid that it began at, so that none is visited twice. */
static bool has_cycle(const struct sampler *sampler, const pid_list *waiters)
{
    AUTO_MAP struct map walks = {0};
    vec_each (start, waiters) {
        const struct sampled_thread *thread;
        uint64_t tid = (uint64_t)*start;
        while (!map_find(&walks, tid) && (thread = map_get(&sampler->thread_by_tid, tid))) {
            map_put(&walks, tid)->number = (uint64_t)*start;
            tid = (uint64_t)thread->dependence.awaited;
            const union map_value *walk = map_find(&walks, tid);
            if (walk && walk->number == (uint64_t)*start)
                return true;
        }
    }
    return false;
}

void lock_verdict_reach(struct lock_verdict *verdict, const struct sampler *sampler)
{
    AUTO_VEC pid_list waiters = {0};
    bool needs_analysis = false;
    vec_each (thread, &sampler->threads) {
        needs_analysis |= (*thread)->dependence.needs_analysis;
        if ((*thread)->dependence.awaited)
            vec_push(&waiters, (*thread)->tid);
    }
    if (!needs_analysis && has_cycle(sampler, &waiters)) {
        verdict->deadlocks = lock_check_find_deadlocks(&sampler->sampling->unwinder,
                                                       sampler->process.id.pid, &waiters);
        needs_analysis = !verdict->deadlocks;
    }
    verdict->needs_analysis = needs_analysis;
}
