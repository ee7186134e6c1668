/* sample's text report. It is written with ever stricter limits until it fits MAX_REPORT_SIZE. */

#include <inttypes.h>

#include "libcore/base/text.h"
#include "libcore/base/vec_index.h"
#include "libcore/instruments/sampler/report/sample_report.h"
#include "libcore/profile/report/call_graph.h"
#include "libcore/unwind/runtime_set.h"

enum { MIN_LISTED = 5, COUNT_WIDTH = 8, BRIEF_REPORT_SIZE = 12000 };

/* How much is given up so that the report fits. A limit of 0 is none. */
struct report_limits {
    enum merging merging;
    bool collapses_recursion, omits_boilerplate;
    double prune_percent;
    size_t max_depth, max_groups;
    size_t max_listed, name_cells;
};

/* clang-format off */
static const struct report_limits limit_steps[] = {
    /* merging    collapses  omits  prune  depth  groups  listed  cells */
    {MERGE_SAME,  false,     false, 0,     0,     0,      0,      0},
    {MERGE_SAME,  false,     false, 0.2,   0,     0,      60,     0},
    {MERGE_SAME,  true,      false, 0.5,   0,     0,      50,     300},
    {MERGE_SAME,  true,      false, 1,     200,   0,      40,     200},
    {MERGE_ALIKE, true,      false, 2,     120,   0,      30,     160},
    {MERGE_ALIKE, true,      false, 5,     80,    24,     30,     120},
    {MERGE_ALIKE, true,      false, 10,    60,    8,      20,     100},
    {MERGE_ALIKE, true,      false, 25,    40,    3,      10,     80},
    {MERGE_ALIKE, true,      false, 51,    24,    1,      5,      60},
};

/* A runtime's threads and frames make even a small program's report long. Little is lost by these. */
static const struct report_limits brief_steps[] = {
    {MERGE_SAME,  false,     false, 0.5,   0,     0,      10,     0},
    {MERGE_SAME,  false,     true,  0.5,   0,     0,      10,     0},
    {MERGE_ALIKE, false,     true,  1,     0,     0,      5,      0},
};

/* Frames that only pass a call on. The caller or the callee says the same. */
static const char *const boilerplate[] = {
    "clone", "clone3", "thread_start", "start_thread", "thread_native_entry", "Thread::call_run",
    "java.lang.Thread.run", "java.lang.Thread.runWith", "java.lang.Object.wait0",
    "java.lang.Thread.sleep*0",
    "*$$Lambda*", /* HotSpot's adapter from an interface to a lambda */
    "__pthread_cond_wait_common", "__futex_abstimed_wait_*", "do_futex", "futex_wait",
    "entry_SYSCALL_64*", "do_syscall_64", "x64_sys_call", "el0*_sync*", "*el0_svc*", "invoke_syscall",
};
/* clang-format on */

struct function_total {
    const struct function *function;
    uint64_t occurrences; /* its weight, once for each frame: recursion counts again */
    uint64_t self;
};

struct page {
    struct buffer *out;
    const struct sample_report *report;
    struct call_tree tree;
    VEC(struct function_total) functions;
    size_t max_listed, name_cells;
    size_t max_size; /* of `out`: there is no use in going on beyond it */
};

static void write_node(const struct page *page, const struct call_node *node)
{
    struct buffer *out = page->out;
    buffer_printf(out, "%" PRIu64 " ", node->cost.total.weight);
    if (!node->location) {
        AUTO_BUFFER struct buffer text = {0};
        thread_group_describe(&text, node->group);
        if (node->group->first.pid && node->group->first.pid != page->report->process.id.pid)
            buffer_printf(&text, "  [pid %d]", node->group->first.pid);
        text_escape(out, buffer_text(&text));
        buffer_add_char(out, '\n');
        return;
    }
    location_write(out, node->location, page->report->has_long_names, page->name_cells);
    buffer_add_text(out, node->is_guessed ? "  [guessed]\n" : "\n");
}

/* Parsers expect a parent to equal the sum of its children, so its own time becomes a sibling. */
static void split_own_time(struct call_tree *tree)
{
    for (size_t i = 0, count = tree->nodes.count; i < count; i++) {
        struct call_node *node = &tree->nodes.items[i];
        if (node->cost.self.weight == 0 || node->cost.self.weight == node->cost.total.weight)
            continue;
        struct call_node twin = *node;
        twin.cost.total.weight = node->cost.self.weight;
        twin.location = node->own_location;
        if (node->location && !node->location->function->runtime_file)
            twin.is_guessed = false; /* an innermost native frame is never guessed */
        node->cost.total.weight -= node->cost.self.weight;
        node->location = node->calling_location;
        vec_push(&tree->nodes, twin);
    }
}

/* For each line, whether a later line has the same parent. */
static bool *find_later_siblings(const struct listing *listing)
{
    bool *followed = alloc_zeroed(listing->lines.count, sizeof *followed);
    AUTO_MAP struct map parents = {0};
    for (size_t i = listing->lines.count; i-- > 0;)
        followed[i] = map_put(&parents, listing->lines.items[i].row->parent)->number++;
    return followed;
}

/* A level is marked with a rail character while siblings are still to come. A thread always is. */
static void write_graph(const struct page *page)
{
    struct buffer *out = page->out;
    static const char rails[] = "+!:|";
    AUTO_TABLE struct table table = {0};
    call_graph_fill(&table, &page->tree);
    AUTO_LISTING struct listing listing = table_list(&table, call_graph_order());

    AUTO_FREE bool *followed = find_later_siblings(&listing);
    AUTO_BUFFER struct buffer prefix = {0};
    buffer_add_text(out, "\nCall graph:\n");
    for (size_t i = 0; i < listing.lines.count && out->size <= page->max_size; i++) {
        const struct line *line = &listing.lines.items[i];
        prefix.size = 2 * (size_t)line->depth;
        buffer_printf(out, "    %s", buffer_text(&prefix));
        write_node(page, line->row->data);

        size_t used = 0;
        for (size_t at = 0; at < prefix.size; at++)
            used += prefix.data[at] != ' ';
        const bool has_rail = followed[i] || line->depth == 0;
        buffer_printf(&prefix, "%c ", has_rail ? rails[used % (sizeof rails - 1)] : ' ');
    }
}

static void sum_functions(struct page *page, bool is_inverted)
{
    AUTO_MAP struct map index = {0};
    vec_each (node, &page->tree.nodes) {
        const struct function *function = call_node_function(node);
        if (!function)
            continue;
        struct function_total *total =
            vec_find_or_add(&page->functions, &index, (uintptr_t)function,
                            (struct function_total){.function = function});
        total->occurrences += node->cost.total.weight;
        if (!is_inverted)
            total->self += node->cost.self.weight;
        else if (page->tree.nodes.items[node->parent].level == LEVEL_THREAD)
            total->self += node->cost.total.weight;
    }
}

static int compare_occurrences(const void *left, const void *right)
{
    const struct function_total *a = left, *b = right;
    return COMPARE(b->occurrences, a->occurrences)
               ?: strcmp(a->function->name ?: "", b->function->name ?: "")
                      ?: COMPARE(a->function->offset, b->function->offset);
}

static int compare_self(const void *left, const void *right)
{
    const struct function_total *a = left, *b = right;
    return COMPARE(b->self, a->self) ?: compare_occurrences(left, right);
}

static void write_totals(struct page *page)
{
    struct buffer *out = page->out;
    const struct function_total *totals = page->functions.items;
    const size_t count = MIN(page->functions.count, page->max_listed);
    buffer_add_text(out, "\nTotal number in stack (recursive counted multiple, when >=5):\n");
    vec_sort(&page->functions, compare_occurrences);
    for (size_t i = 0; i < count && totals[i].occurrences >= MIN_LISTED; i++) {
        buffer_printf(out, "        %-*" PRIu64 " ", COUNT_WIDTH, totals[i].occurrences);
        function_write(out, totals[i].function, page->report->has_long_names, page->name_cells);
        buffer_add_char(out, '\n');
    }

    buffer_add_text(out, "\nSort by top of stack, same collapsed (when >= 5):\n");
    vec_sort(&page->functions, compare_self);
    for (size_t i = 0; i < count && totals[i].self >= MIN_LISTED; i++) {
        buffer_add_text(out, "        ");
        function_write(out, totals[i].function, page->report->has_long_names, page->name_cells);
        buffer_printf(out, "        %" PRIu64 "\n", totals[i].self);
    }
}

static uint64_t module_key(const struct module *module)
{
    return hash_mix(hash_bytes(module->path, strlen(module->path)), module->load_address);
}

/* In a shortened report, only the modules that the graph has frames in. */
static void write_images(const struct page *page)
{
    struct buffer *out = page->out;
    AUTO_MAP struct map used = {0};
    vec_each (node, &page->tree.nodes)
        if (call_node_module(node))
            map_put(&used, module_key(call_node_module(node)));
    buffer_add_text(out, "\nBinary Images:\n");
    vec_each (module, &page->report->profile->modules) {
        if (!module->load_address ||
            (page->max_listed != SIZE_MAX && !map_find(&used, module_key(module))))
            continue;
        buffer_printf(out, "    %#14" PRIx64 " - %#14" PRIx64 "  ", module->load_address,
                      module->end_address - 1);
        text_escape(out, text_base_name(module->path));
        buffer_printf(out, "  <%s>  ", *module->build_id ? module->build_id : "-");
        text_fit(out, module->path, page->name_cells, CUT_START);
        buffer_add_char(out, '\n');
    }
}

static void describe_cuts(struct buffer *out, const struct report_limits *limits, int size)
{
    if (!limits->max_listed)
        return;
    tree_shape_describe(
        out, &(struct tree_shape){.filter = {.collapses_recursion = limits->collapses_recursion,
                                             .max_depth = limits->max_depth},
                                  .prune_percent = limits->prune_percent,
                                  .merging = limits->merging});
    buffer_add_text(out, limits->omits_boilerplate ? ", entry code and adapters left out" : "");
    buffer_printf(out, ", lists cut at %zu, to fit %d characters; --full keeps all",
                  limits->max_listed, size);
}

/* `size` is what the limits are to achieve. Returns whether it has a runtime, busy or not. */
static bool write_page(struct page page, const struct report_limits *limits, int size,
                       const struct buffer *findings)
{
    const struct sample_report *report = page.report;
    struct tree_shape shape = report->shape;
    shape.merging = limits->merging;
    shape.max_groups = limits->max_groups;
    shape.prune_percent = 0; /* until the functions have been summed */
    shape.filter.collapses_recursion |= limits->collapses_recursion;
    shape.filter.max_depth = limits->max_depth;
    CLEANUP(stack_filter_free) struct stack_filter filter = stack_filter_copy(&shape.filter);
    for (size_t i = 0; limits->omits_boilerplate && i < COUNT_OF(boilerplate); i++)
        vec_push(&filter.charge, boilerplate[i]);
    shape.filter = filter;
    page.tree = call_tree_build(report->profile, report->namer, &shape);
    sum_functions(&page, shape.inverts);
    call_tree_prune(&page.tree, MAX(report->shape.prune_percent, limits->prune_percent),
                    PRUNE_AND_SUM);
    page.max_listed = limits->max_listed ?: SIZE_MAX;
    page.name_cells = limits->name_cells ?: SIZE_MAX;
    split_own_time(&page.tree);

    AUTO_BUFFER struct buffer cuts = {0};
    describe_cuts(&cuts, limits, size);
    sample_write_header(page.out, report, buffer_text(&cuts));
    buffer_add(page.out, findings->data, findings->size);
    write_graph(&page);
    write_totals(&page);
    write_images(&page);
    const bool has_runtime =
        vec_any(total, &page.functions, total->function->runtime_file) ||
        vec_any(module, &report->profile->modules, runtime_kind_of_library(module->path));
    call_tree_free(&page.tree);
    vec_free(&page.functions);
    return has_runtime;
}

/* Replaces the report that begins at `start`, if it can be made that brief. */
static bool write_briefly(struct buffer *out, size_t start, const struct sample_report *report,
                          const struct buffer *findings)
{
    AUTO_BUFFER struct buffer brief = {0};
    const struct page page = {.out = &brief, .report = report, .max_size = BRIEF_REPORT_SIZE};
    for (size_t i = 0; i < COUNT_OF(brief_steps); i++, brief.size = 0) {
        write_page(page, &brief_steps[i], BRIEF_REPORT_SIZE, findings);
        if (brief.size <= BRIEF_REPORT_SIZE) {
            out->size = start;
            buffer_add(out, brief.data, brief.size);
            return true;
        }
    }
    return false;
}

void sample_write_text(struct buffer *out, const struct sample_report *report)
{
    const size_t start = out->size;
    AUTO_BUFFER struct buffer findings = {0};
    sample_write_findings(&findings, report);
    for (size_t i = 0; i < COUNT_OF(limit_steps); i++) {
        const bool is_last = report->is_full || i + 1 == COUNT_OF(limit_steps);
        const struct page page = {out, report,
                                  .max_size = is_last ? SIZE_MAX : start + MAX_REPORT_SIZE};
        out->size = start;
        const bool has_runtime = write_page(
            page,
            report->is_full ? &(struct report_limits){.merging = MERGE_NONE} : &limit_steps[i],
            MAX_REPORT_SIZE, &findings);
        const bool wants_brief =
            i == 0 && has_runtime && !report->is_full && out->size - start > BRIEF_REPORT_SIZE;
        if ((wants_brief && write_briefly(out, start, report, &findings)) ||
            out->size <= page.max_size)
            break;
    }
}
