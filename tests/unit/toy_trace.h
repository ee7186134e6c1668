#pragma once

/* Makes up a trace, moment by moment, and sums it up. */

#include "tests/unit/unit.h"

#include "libcore/instruments/sched/model/critical_path.h"
#include "libcore/instruments/sched/model/lane.h"
#include "libcore/record/journal.h"

enum { A = 1, B, C, THREADS = 6, CPUS = 2, FUTEX_LABEL = 1, START_NS = 1000 };

static struct chronicle chronicle;
static struct journal journal;
static struct excerpt excerpt;
static struct summary summary;

#define AT(time, ...) (journal.now_ns = START_NS + (time), NOTE(&journal, __VA_ARGS__))

static inline void take(UNUSED void *context, const struct event *event)
{
    chronicle_take(&chronicle, event);
}

static inline void announce(int64_t time_ns, unsigned threads)
{
    AT(time_ns, MOMENT_BEGIN, MOMENT_VALUES(ALL_TOPICS));
    AT(time_ns, MOMENT_LABEL, .text = "futex(uaddr,op,val)", MOMENT_VALUES(FUTEX_LABEL));
    for (unsigned i = 1; i <= threads; i++)
        AT(time_ns, MOMENT_THREAD, .thread = i, .text = "t", MOMENT_VALUES(ROLE_PRESENT, 1, i, 1));
}

static inline int clean_up(UNUSED void **state)
{
    summary_free(&summary);
    excerpt_free(&excerpt);
    chronicle_free(&chronicle);
    journal_free(&journal);
    excerpt = (struct excerpt){0};
    chronicle = (struct chronicle){0};
    journal = (struct journal){0};
    return 0;
}

static inline void begin(unsigned threads)
{
    clean_up(NULL);
    chronicle_init(&chronicle);
    journal = (struct journal){{take}, .round = 1};
    announce(0, threads);
}

static inline void sum_up(struct time_span span)
{
    summary_free(&summary);
    excerpt.span = span;
    summary_build(&summary, &excerpt);
}

static inline void end(int64_t time_ns)
{
    AT(time_ns, MOMENT_TICK);
    journal_flush(&journal);
    chronicle_build(&chronicle);
    assert_null(chronicle.fault);
    excerpt = excerpt_of(&chronicle, &(struct stack_filter){0});
    sum_up(excerpt.span);
}

static inline void swap(int64_t time_ns, uint32_t cpu, uint64_t going, enum ending ending,
                        uint64_t coming)
{
    AT(time_ns, MOMENT_SWITCH, cpu, .thread = going, MOMENT_VALUES(coming, ending));
}

static inline void wake(int64_t time_ns, uint32_t cpu, uint64_t waker, uint64_t woken)
{
    AT(time_ns, MOMENT_WAKE, cpu, .thread = waker,
       MOMENT_VALUES(woken, waker ? BY_THREAD : BY_INTERRUPT));
}
