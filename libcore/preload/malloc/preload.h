#pragma once

/*
 * The library that mallocdebug preloads. It runs inside other people's programs, in any thread and
 * before their constructors, so it needs nothing but libc and never calls malloc for itself.
 */

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/single_threaded.h>

#include "libcore/base/macros.h"
#include "libcore/instruments/heap/model/alloc_log.h"
#include "libcore/preload/execs.h"

#define COLD __attribute__((cold, noinline))

/* Begins the definition of a function that is exported under a mangled, reserved or foreign name.
 */
#define DEFINE_AS(type, name, symbol, ...)                                                         \
    EXPORTED type name(__VA_ARGS__) __asm__(symbol);                                               \
    type name(__VA_ARGS__)

static inline void *pointer_to(uintptr_t address)
{
    return (void *)address; /* NOLINT(performance-no-int-to-ptr) */
}

static inline uintptr_t round_up(uintptr_t number, uintptr_t power_of_two)
{
    return (number + power_of_two - 1) & ~(power_of_two - 1);
}

/* A product that overflows is more than can be had. */
static inline size_t product(size_t count, size_t size)
{
    return __builtin_mul_overflow(count, size, &size) ? SIZE_MAX : size;
}

static inline size_t power_of_two_from(size_t least)
{
    size_t power = 1;
    while (power < MIN(least, SIZE_MAX / 2))
        power *= 2;
    return power;
}

static inline uint64_t hash_bits(uint64_t number, unsigned bits)
{
    return number * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits);
}

/* start.c */

extern EXPORTED struct alloc_log alloc_log __asm__(ALLOC_LOG_SYMBOL);
extern struct alloc_log_settings settings;

/* The allocator that the program would have used. */
extern struct allocator {
    void *(*malloc)(size_t size);
    void *(*calloc)(size_t count, size_t size);
    void *(*realloc)(void *memory, size_t size);
    void (*free)(void *memory);
    size_t (*usable_size)(void *memory);
    bool is_foreign; /* not glibc's */
    bool is_opaque;  /* foreign, or of a glibc that is newer than the tools */
} real_allocator;

extern bool has_started;
/* False while it is this very start that allocates. */
bool start_first_time(void);

static inline bool start(void)
{
    return __builtin_expect(FETCH(has_started), true) || start_first_time();
}

/* Around a fork one thread holds every lock, and others' handlers may allocate in it. */
extern PER_THREAD bool holds_all_locks;

static inline void lock(pthread_mutex_t *mutex)
{
    if (!__libc_single_threaded && !holds_all_locks)
        pthread_mutex_lock(mutex);
}

static inline void unlock(pthread_mutex_t *mutex)
{
    if (!__libc_single_threaded && !holds_all_locks)
        pthread_mutex_unlock(mutex);
}

/* In the order in which they are taken, with the shards' and then the stripes' after the first. */
extern pthread_mutex_t guard_lock, rules_lock, stacks_lock, store_lock;
typedef int lock_action(pthread_mutex_t *mutex);
void blocks_each_lock(lock_action *action);
void sites_each_lock(lock_action *action);

int32_t thread_id(void);

/* store.c: the log's memory, which starts as zero and is never given back. Failure gives NULL. */

struct alloc_log_page *store_new_page(enum alloc_log_kind kind, size_t room);

static inline void *page_records(struct alloc_log_page *page)
{
    return page + 1;
}

/* Room for a record in *page, which is replaced when full. The caller holds a lock on that. */
void *store_reserve(struct alloc_log_page **page, enum alloc_log_kind kind, size_t size);

/* Lets readers see it. */
static inline void store_commit(struct alloc_log_page *page, size_t size)
{
    PUBLISH(page->used, page->used + size);
}

/* eh_frame.c */

/* How to get from a frame to its caller. Offsets of saved values count from the caller's sp. */
struct frame_rule {
    int32_t size;                     /* from sp, or from the frame pointer */
    int32_t return_offset, fp_offset; /* 0 if the value is still in its register */
    bool counts_from_fp, is_outermost;
};

/* From a module's .eh_frame_hdr. False if there is none that can be put so simply. */
bool eh_frame_find_rule(const void *header, uintptr_t address, struct frame_rule *rule);

/* unwind_rules.c: those rules and their modules, each looked up once. */

struct rule {
    uintptr_t address; /* 0 once its module is unloaded */
    struct rule *next;
    uint64_t frame;
    struct frame_rule step;
    bool is_known;
};

enum { RULE_BITS = 15 };
extern struct rule *rule_buckets[1 << RULE_BITS];
/* Counts the modules that were unloaded. */
extern uint32_t unloadings;

const struct rule *rules_add(uintptr_t address);

/* NULL for an address that is in no module. */
static inline const struct rule *rules_find(uintptr_t address)
{
    for (const struct rule *rule = FETCH(rule_buckets[hash_bits(address, RULE_BITS)]); rule;
         rule = rule->next)
        if (FETCH(rule->address) == address)
            return rule;
    return rules_add(address);
}

/* The loader's last act in unloading a module is to free its link map. */
void rules_note_loader_free(const void *memory);

/* readable.c: code that switches stacks may have unwind tables that lead off the end of one. */

/* Around the stack pointer of this thread's latest walk. */
extern PER_THREAD struct readable {
    uintptr_t start, end;
} readable;

bool readable_probe(uintptr_t sp, uintptr_t end);

/* Whether a stack can be read from that pointer up to `end`. */
static inline bool is_known_readable(uintptr_t sp, uintptr_t end)
{
    return sp >= readable.start && end <= readable.end;
}

/* stacks.c */

/* The registers of a function's caller, as the call will leave them. */
struct caller {
    uintptr_t pc, sp, fp;
    uintptr_t link; /* only where a signal interrupted it: the register for return addresses */
};

#define CALLER                                                                                     \
    (&(const struct caller){(uintptr_t)__builtin_return_address(0),                                \
                            (uintptr_t)__builtin_dwarf_cfa(),                                      \
                            *(uintptr_t *)__builtin_frame_address(0)})

/* The one record of that stack, or NULL. */
struct alloc_log_stack *stacks_find(const struct caller *caller);
struct alloc_log_site *stacks_find_site(struct alloc_log_stack *stack, uint32_t size_class,
                                        uint32_t stripe);

/* sites.c: the counts. */

uint32_t sites_stripe(void);
/* A new one gets its ordinal; any other is only put back. */
void sites_add(struct alloc_log_block *block, bool is_new);
void sites_remove(const struct alloc_log_block *block);

/* blocks.c: the live blocks, and the history of all. */

bool blocks_add(const struct alloc_log_block *block, enum alloc_log_call call);
bool blocks_find(uintptr_t address, struct alloc_log_block *block);
/* Leaves one whose guard is damaged, and sets *damage to the first such byte. */
bool blocks_remove(uintptr_t address, enum alloc_log_call call, uint32_t stack,
                   struct alloc_log_block *block, uintptr_t *damage);
bool blocks_was_just_freed(uintptr_t address);

/* quarantine.c */

/* Gives memory back to the allocator, perhaps only after some more calls. */
void quarantine_free(void *memory, size_t size);

/* guard.c: blocks against pages that cannot be touched. */

void guard_start(void);
/* Places a block that has its size. False if it has to go unguarded. */
bool guard_allocate(struct alloc_log_block *block, size_t alignment);
void guard_free(const struct alloc_log_block *block);
bool guard_owns(uintptr_t address);

/* messages.c: messages to the user, and to the tool that started us. */

/* Writes a line to stderr. It keeps errno. */
void message_print(const char *format, ...) PRINTF(1);
/* Reports a misuse or an exit, and waits while the tool looks at the process. */
void message_report(enum alloc_log_reason reason, uintptr_t address, uintptr_t block,
                    const struct caller *caller);
/* Fills in the password, and waits for the answer. False if there is none. */
bool message_send(struct alloc_log_message *message);

/* announce.c: forks, execs and reaped children, if the tool has asked to hear of them. */

void announce_start(void);
/* It keeps errno. */
void announce_process(enum alloc_log_reason reason, pid_t child, int signal);

/* redirect.c */

void redirect_libc(void);

/* faults.c */

void faults_start(void);

/* allocate.c: what malloc and new have in common. They set errno as malloc does. */

void *allocate(size_t size, size_t alignment, enum alloc_log_call call,
               const struct caller *caller);
void *reallocate(void *memory, size_t size, const struct caller *caller);
void release(void *memory, enum alloc_log_call call, const struct caller *caller);
