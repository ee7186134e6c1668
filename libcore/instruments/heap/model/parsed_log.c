#include "libcore/instruments/heap/model/parsed_log.h"

#include <assert.h>

enum { MAX_PAGES = 1 << 22 };

void parsed_log_free(struct parsed_log *log)
{
    vec_free(&log->pools);
    vec_free(&log->modules);
    stack_list_free(&log->stacks);
    vec_free(&log->searched);
    vec_free(&log->pages);
    intern_free(&log->paths);
}

static bool read_bytes(const struct parsed_log *log, uint64_t address, void *out, size_t size)
{
    return !size || log->memory.read(log->memory.context, address, out, size);
}

bool parsed_log_refresh(struct parsed_log *log, struct error *error)
{
    AUTO_FREE struct alloc_log *header = alloc_zeroed(1, sizeof *header);
    const size_t fixed = offsetof(struct alloc_log, pools);
    if (!read_bytes(log, log->address, header, fixed) || !header->birth_ns ||
        (log->birth_ns && log->birth_ns != header->birth_ns))
        return fail(error, ERROR_GONE, "its log is not there; it may be starting, so try again");
    if (header->version != ALLOC_LOG_VERSION)
        return fail(error, ERROR_UNFIT,
                    "it runs under another version of mallocdebug; use the "
                    "tools that came with that");
    if (header->pool_count > ALLOC_LOG_MAX_POOLS ||
        !read_bytes(log, log->address + fixed, header->pools,
                    header->pool_count * sizeof *header->pools))
        return fail(error, ERROR_UNFIT, "it has written over its log; try mallocdebug --guard");
    log->birth_ns = header->birth_ns;
    log->peak_serial = header->peak_serial;
    log->dropped_events = header->dropped_events;
    while (log->pools.count < header->pool_count) {
        vec_push(&log->searched, 0);
        vec_push(&log->pools, header->pools[log->searched.count - 1]);
    }
    return true;
}

/* A page never changes its size or kind, so each is found only once. */
static void find_pages(struct parsed_log *log, bool is_history)
{
    for (size_t i = 0; i < log->pools.count; i++) {
        const struct alloc_log_pool *pool = &log->pools.items[i];
        uint64_t *searched = &log->searched.items[i];
        struct alloc_log_page page;
        while (!pool->is_history == !is_history && *searched < pool->size &&
               log->pages.count < MAX_PAGES &&
               read_bytes(log, pool->start + *searched, &page, sizeof page) && page.size &&
               page.size % ALLOC_LOG_PAGE_SIZE == 0 && page.size <= pool->size - *searched) {
            vec_push(&log->pages, (struct logged_page){pool->start + *searched, page.kind});
            *searched += page.size;
        }
    }
}

struct page_copy {
    struct alloc_log_page header;
    char records[ALLOC_LOG_PAGE_SIZE - sizeof(struct alloc_log_page)];
};

static_assert(sizeof(((struct page_copy *)0)->records) % sizeof(struct alloc_log_event) == 0,
              "the library fills a page of events exactly");

/* A page that cannot be read comes back empty. What was taken before is not read again. */
static void read_page(const struct parsed_log *log, const struct logged_page *page,
                      struct page_copy *copy)
{
    struct alloc_log_page *header = &copy->header;
    if (!read_bytes(log, page->address, header, sizeof *header) ||
        header->used > sizeof copy->records || header->used < page->taken ||
        !read_bytes(log, page->address + sizeof *header + page->taken, copy->records + page->taken,
                    header->used - page->taken))
        header->used = 0;
}

/* Modules are read afresh, since they come and go. */
static bool take_module(struct parsed_log *log, const void *record, size_t size)
{
    const struct alloc_log_module *module = record;
    const uint32_t number = module->heading.number;
    if (size <= sizeof *module || !memchr(module->path, '\0', size - sizeof *module) ||
        number != log->modules.count)
        return false;
    const struct region code = {.start = module->code_start,
                                .end = module->code_end,
                                .file_offset = module->code_file_offset,
                                .device = module->device,
                                .inode = module->inode,
                                .path = intern_text(&log->paths, module->path),
                                .protection = PROTECT_EXECUTE};
    vec_push(&log->modules, (struct logged_module){code, .is_loaded = module->link_map});
    return true;
}

static bool take_stack(struct parsed_log *log, const void *record, size_t size)
{
    const struct alloc_log_stack *stack = record;
    const uint64_t offset_mask = (UINT64_C(1) << ALLOC_LOG_MODULE_SHIFT) - 1;
    if (size < sizeof *stack || stack->heading.number != log->stacks.ends.count ||
        stack->depth > MIN((size - sizeof *stack) / sizeof(uint64_t), (size_t)ALLOC_LOG_MAX_DEPTH))
        return false;
    for (const uint64_t *frame = stack->frames; frame < stack->frames + stack->depth; frame++)
        vec_push(&log->stacks.frames,
                 *frame == ALLOC_LOG_FRAME_CUT
                     ? frame_of_pseudo(PSEUDO_CUT)
                     : (struct frame){*frame & offset_mask,
                                      (uint32_t)(*frame >> ALLOC_LOG_MODULE_SHIFT)});
    stack_list_end(&log->stacks);
    return true;
}

static void read_numbered(struct parsed_log *log, enum alloc_log_kind kind,
                          bool (*take)(struct parsed_log *log, const void *record, size_t size))
{
    struct page_copy copy;
    find_pages(log, false);
    vec_each (page, &log->pages) {
        if (page->kind != kind)
            continue;
        page->taken = kind == ALLOC_LOG_MODULES ? 0 : page->taken;
        read_page(log, page, &copy);
        while (page->taken + sizeof(struct alloc_log_heading) <= copy.header.used) {
            const struct alloc_log_heading *heading = (const void *)(copy.records + page->taken);
            if (heading->size % sizeof(uint64_t) ||
                heading->size > copy.header.used - page->taken ||
                !take(log, heading, heading->size))
                return;
            page->taken += heading->size;
        }
    }
}

void parsed_log_read_stacks(struct parsed_log *log)
{
    parsed_log_refresh(log, &(struct error){0});
    read_numbered(log, ALLOC_LOG_STACKS, take_stack);
    log->modules.count = 0;
    read_numbered(log, ALLOC_LOG_MODULES, take_module);
}

static struct logged_site site_of(const struct parsed_log *log, const struct alloc_log_site *site,
                                  uint64_t address)
{
    const struct heap_site counts = {
        .identity = address,
        .stack = site->stack,
        .size_class = MIN(site->size_class, SIZE_CLASSES - 1U),
        .live = site->live,
        .at_peak = site->peak_serial >= log->peak_serial ? site->at_peak : site->live,
        .total = site->total};
    return (struct logged_site){counts, .example = site->example, .stripe = site->stripe};
}

void parsed_log_read_sites(struct parsed_log *log, site_list *sites)
{
    struct page_copy copy;
    const struct alloc_log_site *records = (const void *)copy.records;
    find_pages(log, false);
    vec_each (page, &log->pages) {
        if (page->kind != ALLOC_LOG_SITES)
            continue;
        read_page(log, page, &copy);
        for (size_t i = 0; i < copy.header.used / sizeof *records; i++)
            vec_push(sites, site_of(log, &records[i],
                                    page->address + sizeof copy.header + i * sizeof *records));
    }
}

void parsed_log_each_block(struct parsed_log *log,
                           void (*take)(void *context, const struct alloc_log_block *block,
                                        uint32_t stack),
                           void *context)
{
    struct page_copy copy;
    const struct alloc_log_block *records = (const void *)copy.records;
    AUTO_MAP struct map by_identity = {0};
    AUTO_VEC site_list sites = {0};
    parsed_log_read_sites(log, &sites);
    vec_each (site, &sites)
        map_put(&by_identity, site->site.identity)->pointer = &site->site;
    vec_each (page, &log->pages) {
        if (page->kind != ALLOC_LOG_BLOCKS)
            continue;
        read_page(log, page, &copy);
        for (size_t i = 0; i < copy.header.used / sizeof *records; i++) {
            if (!records[i].address || records[i].address >= UINT64_MAX - 2 * ALLOC_LOG_MAX_SIZE)
                continue;
            const struct heap_site *site = map_get(&by_identity, (uintptr_t)records[i].site);
            take(context, &records[i], site ? (uint32_t)site->stack : NO_STACK);
        }
    }
}

struct history_page {
    const struct logged_page *page;
    uint64_t shard, serial;
};

static int compare_history(const void *left, const void *right)
{
    const struct history_page *a = left, *b = right;
    return COMPARE(a->shard, b->shard) ?: COMPARE(a->serial, b->serial);
}

/* A page that was written over meanwhile has another serial, and counts as dropped. */
void parsed_log_each_event(struct parsed_log *log,
                           void (*take)(void *context, const struct alloc_log_event *event),
                           void *context)
{
    AUTO_VEC VEC(struct history_page) history = {0};
    struct page_copy copy;
    struct alloc_log_page header;
    const struct alloc_log_event *records = (const void *)copy.records;
    find_pages(log, true);
    vec_each (page, &log->pages)
        if (page->kind == ALLOC_LOG_EVENTS &&
            read_bytes(log, page->address, &header, sizeof header))
            vec_push(&history, (struct history_page){
                                   .page = page, .shard = header.shard, .serial = header.serial});
    vec_sort(&history, compare_history);
    vec_each (item, &history) {
        read_page(log, item->page, &copy);
        if (!read_bytes(log, item->page->address, &header, sizeof header) ||
            header.serial != item->serial)
            continue;
        for (size_t i = 0; i < copy.header.used / sizeof *records; i++)
            if (records[i].call < ALLOC_LOG_CALLS)
                take(context, &records[i]);
    }
}
