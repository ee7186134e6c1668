#include "libcore/unwind/runtimes/java/epoch.h"

#include "libcore/unwind/runtimes/java/jvm.h"

#define MAX_EPOCH_NS (500 * MILLISECOND_NS)

/* The address of one of the counters that jstat shows, or 0. */
static uint64_t find_perf_counter(const struct jvm *jvm, const char *wanted)
{
    enum { MAX_COUNTERS = 4096, NAME_SIZE = 64 };
    const struct vm_structs *structs = &jvm->structs;
    const uint64_t prologue = jvm_word(jvm, structs->perf_data.prologue);
    const uint64_t count = jvm_u4(jvm, prologue + structs->perf_data.num_entries);
    uint64_t entry = prologue + jvm_u4(jvm, prologue + structs->perf_data.entry_offset);
    for (uint64_t i = 0; i < MIN(count, (uint64_t)MAX_COUNTERS); i++) {
        char name[NAME_SIZE];
        if (runtime_read_string(jvm->memory,
                                entry + jvm_u4(jvm, entry + structs->perf_data.name_offset), name,
                                sizeof name) &&
            strcmp(name, wanted) == 0)
            return entry + jvm_u4(jvm, entry + structs->perf_data.data_offset);
        entry += jvm_u4(jvm, entry + structs->perf_data.entry_length);
    }
    return 0;
}

static bool read_count(const struct jvm *jvm, uint32_t *count)
{
    return runtime_read(jvm->memory, jvm->epoch.counter, count, sizeof *count);
}

/* With -XX:-UsePerfData, each collection has to be taken for an unloading. */
void epoch_open(struct jvm *jvm)
{
    const struct vm_structs *structs = &jvm->structs;
    jvm->epoch.counter =
        find_perf_counter(jvm, "java.cls.unloadedClasses")
            ?: jvm_word(jvm, structs->heap.collected_heap) + structs->heap.total_collections;
    read_count(jvm, &jvm->epoch.count);
}

void epoch_update(struct jvm *jvm, const struct thread_snapshot *thread)
{
    struct epoch *epoch = &jvm->epoch;
    uint32_t count = epoch->count;
    epoch->is_gone = !read_count(jvm, &count);
    epoch->now_ns = clock_now_ns();
    epoch->stack_ns =
        thread->moment == MOMENT_NOW || !thread->time_ns ? epoch->now_ns : thread->time_ns;
    epoch->has_read_names = false;
    if (count != epoch->count)
        epoch->unloading_noticed_ns = epoch->now_ns;
    else if ((epoch->is_gone ? epoch->stack_ns : epoch->now_ns) < epoch->end_ns)
        return;
    epoch->count = count;
    epoch->end_ns = epoch->now_ns + MAX_EPOCH_NS;
    epoch->number++;
}

bool epoch_was_interrupted(const struct jvm *jvm)
{
    uint32_t count;
    return jvm->epoch.has_read_names && read_count(jvm, &count) && count != jvm->epoch.count;
}
