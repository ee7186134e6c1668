#include "libcore/instruments/heap/model/logbook.h"

#include "libcore/base/clock.h"

enum { MAX_PAGES = 1 << 22 };

void logbook_free(struct logbook *book)
{
    vec_free(&book->pools);
    vec_free(&book->modules);
    stack_list_free(&book->stacks);
    vec_free(&book->searched);
    vec_free(&book->pages);
    intern_free(&book->paths);
}

static bool read_bytes(const struct logbook *book, uint64_t address, void *out, size_t size)
{
    return !size || book->memory.read(book->memory.context, address, out, size);
}

bool logbook_refresh(struct logbook *book, struct error *error)
{
    AUTO_FREE struct ledger *header = alloc_zeroed(1, sizeof *header);
    const size_t fixed = offsetof(struct ledger, pools);
    if (!read_bytes(book, book->address, header, fixed) || !header->birth_ns ||
        (book->birth_ns && book->birth_ns != header->birth_ns))
        return fail(error, ERROR_GONE, "its log is not there; it may be starting, so try again");
    if (header->version != LEDGER_VERSION)
        return fail(error, ERROR_UNFIT,
                    "it runs under another version of mallocdebug; use the "
                    "tools that came with that");
    if (header->pool_count > LEDGER_MAX_POOLS ||
        !read_bytes(book, book->address + fixed, header->pools,
                    header->pool_count * sizeof *header->pools))
        return fail(error, ERROR_UNFIT, "it has written over its log; try mallocdebug --guard");
    book->birth_ns = header->birth_ns;
    book->flags = header->flags;
    book->peak_serial = header->peak_serial;
    book->dropped_events = header->dropped_events;
    while (book->pools.count < header->pool_count) {
        vec_push(&book->searched, 0);
        vec_push(&book->pools, header->pools[book->searched.count - 1]);
    }
    return true;
}

/* A page never changes its size or kind, so each is found only once. */
static void find_pages(struct logbook *book, bool is_history)
{
    for (size_t i = 0; i < book->pools.count; i++) {
        const struct ledger_pool *pool = &book->pools.items[i];
        uint64_t *searched = &book->searched.items[i];
        struct ledger_page page;
        while (!pool->is_history == !is_history && *searched < pool->size &&
               book->pages.count < MAX_PAGES &&
               read_bytes(book, pool->start + *searched, &page, sizeof page) && page.size &&
               page.size % LEDGER_PAGE_SIZE == 0 && page.size <= pool->size - *searched) {
            vec_push(&book->pages, (struct logged_page){pool->start + *searched, page.kind});
            *searched += page.size;
        }
    }
}

struct page_copy {
    struct ledger_page header;
    char records[LEDGER_PAGE_SIZE - sizeof(struct ledger_page)];
};

/* It seems empty if it cannot be read. What was taken before is not read again. */
static void read_page(const struct logbook *book, const struct logged_page *page,
                      struct page_copy *copy)
{
    struct ledger_page *header = &copy->header;
    if (!read_bytes(book, page->address, header, sizeof *header) ||
        header->used > sizeof copy->records || header->used < page->taken ||
        !read_bytes(book, page->address + sizeof *header + page->taken, copy->records + page->taken,
                    header->used - page->taken))
        header->used = 0;
}

/* Modules are read afresh, since they come and go. */
static bool take_module(struct logbook *book, const void *record, size_t size)
{
    const struct ledger_module *module = record;
    const uint32_t number = module->heading.number;
    if (size <= sizeof *module || !memchr(module->path, '\0', size - sizeof *module) ||
        number != book->modules.count)
        return false;
    const struct region code = {
        module->code_start, module->code_end, module->code_file_offset,
        module->device,     module->inode,    intern_text(&book->paths, module->path),
        PROTECT_EXECUTE};
    vec_push(&book->modules, (struct logged_module){code, module->link_map});
    return true;
}

static bool take_stack(struct logbook *book, const void *record, size_t size)
{
    const struct ledger_stack *stack = record;
    const uint64_t offset_mask = (UINT64_C(1) << LEDGER_MODULE_SHIFT) - 1;
    if (size < sizeof *stack || stack->heading.number != book->stacks.ends.count ||
        stack->depth > MIN((size - sizeof *stack) / sizeof(uint64_t), (size_t)LEDGER_MAX_DEPTH))
        return false;
    for (const uint64_t *frame = stack->frames; frame < stack->frames + stack->depth; frame++)
        vec_push(
            &book->stacks.frames,
            *frame == LEDGER_FRAME_CUT
                ? frame_of_pseudo(PSEUDO_CUT)
                : (struct frame){*frame & offset_mask, (uint32_t)(*frame >> LEDGER_MODULE_SHIFT)});
    stack_list_end(&book->stacks);
    return true;
}

static void read_numbered(struct logbook *book, enum ledger_kind kind,
                          bool (*take)(struct logbook *book, const void *record, size_t size))
{
    struct page_copy copy;
    find_pages(book, false);
    vec_each (page, &book->pages) {
        if (page->kind != kind)
            continue;
        page->taken = kind == LEDGER_MODULES ? 0 : page->taken;
        read_page(book, page, &copy);
        while (page->taken + sizeof(struct ledger_heading) <= copy.header.used) {
            const struct ledger_heading *heading = (const void *)(copy.records + page->taken);
            if (heading->size % sizeof(uint64_t) ||
                heading->size > copy.header.used - page->taken ||
                !take(book, heading, heading->size))
                return;
            page->taken += heading->size;
        }
    }
}

void logbook_read_stacks(struct logbook *book)
{
    logbook_refresh(book, &(struct error){0});
    read_numbered(book, LEDGER_STACKS, take_stack);
    book->modules.count = 0;
    read_numbered(book, LEDGER_MODULES, take_module);
}

static struct logged_site site_of(const struct logbook *book, const struct ledger_site *site,
                                  uint64_t address)
{
    return (struct logged_site){
        {address, site->stack, MIN(site->size_class, SIZE_CLASSES - 1U), NULL, site->live,
         site->peak_serial >= book->peak_serial ? site->at_peak : site->live, site->total},
        site->specimen,
        site->lane};
}

void logbook_read_sites(struct logbook *book, site_list *sites)
{
    struct page_copy copy;
    const struct ledger_site *records = (const void *)copy.records;
    find_pages(book, false);
    vec_each (page, &book->pages) {
        if (page->kind != LEDGER_SITES)
            continue;
        read_page(book, page, &copy);
        for (size_t i = 0; i < copy.header.used / sizeof *records; i++)
            vec_push(sites, site_of(book, &records[i],
                                    page->address + sizeof copy.header + i * sizeof *records));
    }
}

void logbook_index_sites(struct logbook *book, struct map *stacks)
{
    site_list sites = {0};
    logbook_read_sites(book, &sites);
    vec_each (site, &sites)
        map_put(stacks, site->site.identity)->number = site->site.stack;
    vec_free(&sites);
}

void logbook_each_block(struct logbook *book,
                        void (*take)(void *context, const struct ledger_block *block),
                        void *context)
{
    struct page_copy copy;
    const struct ledger_block *records = (const void *)copy.records;
    find_pages(book, false);
    vec_each (page, &book->pages) {
        if (page->kind != LEDGER_BLOCKS)
            continue;
        read_page(book, page, &copy);
        for (size_t i = 0; i < copy.header.used / sizeof *records; i++)
            if (records[i].address && records[i].address < UINT64_MAX - 2 * LEDGER_MAX_SIZE)
                take(context, &records[i]);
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
void logbook_each_event(struct logbook *book,
                        void (*take)(void *context, const struct ledger_event *event),
                        void *context)
{
    VEC(struct history_page) history = {0};
    struct page_copy copy;
    struct ledger_page header;
    const struct ledger_event *records = (const void *)copy.records;
    find_pages(book, true);
    vec_each (page, &book->pages)
        if (page->kind == LEDGER_EVENTS && read_bytes(book, page->address, &header, sizeof header))
            vec_push(&history, (struct history_page){page, header.shard, header.serial});
    vec_sort(&history, compare_history);
    vec_each (item, &history) {
        read_page(book, item->page, &copy);
        if (!read_bytes(book, item->page->address, &header, sizeof header) ||
            header.serial != item->serial)
            continue;
        for (size_t i = 0; i < copy.header.used / sizeof *records; i++)
            if (records[i].call < LEDGER_CALLS)
                take(context, &records[i]);
    }
    vec_free(&history);
}
