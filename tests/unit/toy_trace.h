#pragma once

/* Makes up a trace, record by record, and sums it up. */

#include "tests/unit/unit.h"

#include "libcore/instruments/sched/model/critical_path.h"
#include "libcore/instruments/sched/model/lane.h"
#include "libcore/record/trace_writer.h"

enum { A = 1, B, C, THREADS = 6, CPUS = 2, FUTEX_LABEL = 1, START_NS = 1000 };

static struct trace_index trace;
static struct trace_writer writer;
static struct excerpt excerpt;
static struct summary summary;

#define AT(time, ...) (writer.now_ns = START_NS + (time), NOTE(&writer, __VA_ARGS__))

static inline void take(UNUSED void *context, const struct event *event)
{
    trace_index_take(&trace, event);
}

static inline void announce(int64_t time_ns, unsigned threads)
{
    AT(time_ns, TRACE_BEGIN, TRACE_VALUES(ALL_TOPICS));
    AT(time_ns, TRACE_LABEL, .text = "futex(uaddr,op,val)", TRACE_VALUES(FUTEX_LABEL));
    for (unsigned i = 1; i <= threads; i++)
        AT(time_ns, TRACE_THREAD, .thread = i, .text = "t", TRACE_VALUES(ROLE_PRESENT, 1, i, 1));
}

static inline int clean_up(UNUSED void **state)
{
    summary_free(&summary);
    excerpt_free(&excerpt);
    trace_index_free(&trace);
    trace_writer_free(&writer);
    excerpt = (struct excerpt){0};
    trace = (struct trace_index){0};
    writer = (struct trace_writer){0};
    return 0;
}

static inline void begin(unsigned threads)
{
    clean_up(NULL);
    trace_index_init(&trace);
    writer = (struct trace_writer){{take}, .round = 1};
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
    AT(time_ns, TRACE_TICK);
    trace_writer_flush(&writer);
    trace_index_build(&trace);
    assert_null(trace.problem);
    excerpt = excerpt_of(&trace, &(struct stack_filter){0});
    sum_up(excerpt.span);
}

static inline void swap(int64_t time_ns, uint32_t cpu, uint64_t going, enum ending ending,
                        uint64_t coming)
{
    AT(time_ns, TRACE_SWITCH, cpu, .thread = going, TRACE_VALUES(coming, ending));
}

static inline void wake(int64_t time_ns, uint32_t cpu, uint64_t waker, uint64_t woken)
{
    AT(time_ns, TRACE_WAKE, cpu, .thread = waker,
       TRACE_VALUES(woken, waker ? BY_THREAD : BY_INTERRUPT));
}
