#include "tests/fuzz/targets.h"

#include "libcore/base/parse.h"
#include "libcore/base/text.h"
#include "libcore/instruments/heap/report/scan_report.h"
#include "libcore/instruments/tasks/process_details.h"
#include "libcore/instruments/vm/model/classify.h"
#include "libcore/instruments/vm/report/report.h"
#include "libcore/linux/proc/cgroup.h"
#include "libcore/linux/proc/maps.h"
#include "libcore/linux/proc/mounts.h"
#include "libcore/linux/proc/system.h"
#include "libcore/linux/sockets/endpoints.h"
#include "libcore/linux/sockets/sockets.h"
#include "libcore/process/holders.h"
#include "libcore/symbol/demangle.h"
#include "libcore/symbol/name_list.h"
#include "libcore/symbol/resymbolize.h"
#include "tools/ptop/settings.h"

void fuzz_check_output(struct buffer *output)
{
    for (size_t i = 0; i < output->size; i++)
        if ((unsigned char)output->data[i] < ' ' && output->data[i] != '\n')
            abort();
    output->size = 0;
}

static void parse_regions(const struct buffer *input)
{
    AUTO_FREE struct region_scan *scan = NEW(struct region_scan, .page_size = 4096);
    AUTO_BUFFER struct buffer out = {0};
    CLEANUP(maps_parser_free) struct maps_parser parser = {&scan->map};
    CLEANUP(region_evidence_free) struct region_evidence evidence = {1, {8, scan->page_size}};
    maps_parser_feed(&parser, input->data, input->size / 2);
    maps_parser_feed(&parser, input->data + input->size / 2, input->size - input->size / 2);
    regions_classify(&scan->map, &evidence);
    scan->summary = regions_summarize(&scan->map, "");
    regions_write_json(&out, scan, &(struct region_style){0});
    regions_write_text(&out, scan, &(struct region_style){.in_pages = true, .width = 80});
    fuzz_check_output(&out);
    region_map_free(&scan->map);
}

static void parse_tables(const char *text)
{
    static const char *const protocols[] = {"tcp", "udp6", "unix"};
    static struct mount_point mount;
    AUTO_BUFFER struct buffer path = {0};
    locks_find_blocker(text, 22, 0, &(struct file_lock){0});
    mounts_find(text, "/proc/sys/x", &mount);
    buffer_add_text(&path, "/etc/x");
    mounts_add_prefix(text, makedev(0, 1), &path);
    for (size_t i = 0; i < COUNT_OF(protocols); i++) {
        CLEANUP(sockets_free) struct sockets sockets = {.loaded = true};
        AUTO_FREE char *copy = alloc_text(text);
        sockets_parse(&sockets, protocols[i], copy);
    }
}

static void parse_counters(const char *text)
{
    AUTO_BUFFER struct buffer out = {0};
    AUTO_FREE char *network = alloc_text(text);
    AUTO_FREE char *limits = alloc_text(text);
    struct process_details *details = alloc_zeroed(1, sizeof *details);
    system_parse_network(&out, network);
    system_parse_hundredths(&out, text, SYSTEM_LOAD_1, 3);
    process_details_parse_limits(details, limits);
    process_details_free(details);
}

static void fuzz_proc(struct buffer *input)
{
    AUTO_FREE char *text = alloc_text(input->data);
    AUTO_BUFFER struct buffer out = {0};
    char channel[WAIT_CHANNEL_SIZE];
    pid_list pids = {0};
    proc_parse_stat(text, &(struct task_stat){0});
    proc_parse_schedule(text, &(struct task_schedule){0});
    proc_parse_position(text, &(struct task_position){0});
    proc_parse_channel(text, channel);
    proc_field(text, "VmRSS:", &(uint64_t){0});
    proc_add_pids(text, &pids);
    vec_free(&pids);
    parse_tables(text);
    parse_counters(text);
    cgroup_main_path(text);
    endpoints_describe_address(&out, input->data, MIN(input->size, (size_t)MAX_DETAIL_SIZE));
    parse_regions(input);
    proc_parse_command(input);
}

static void fuzz_perf_map(struct buffer *input)
{
    for (int is_kernels = false; is_kernels <= true; is_kernels++) {
        CLEANUP(name_list_free) struct name_list list = {0};
        buffer_add(&list.text, input->data, input->size / 2);
        name_list_parse(&list, is_kernels);
        buffer_add(&list.text, input->data + input->size / 2, input->size - input->size / 2);
        name_list_parse(&list, is_kernels);
        for (size_t i = 0; i < MIN(list.names.count, 16U); i++) {
            AUTO_FREE char *name = demangle(name_list_find(&list, list.names.items[i].start) ?: "");
            free(shorten_templates(name));
        }
    }
}

static void fuzz_report(struct buffer *input)
{
    AUTO_BUFFER struct buffer out = {0};
    resymbolize(&out, input, &(struct debug_search){0}, &(struct resymbolized){0},
                &(struct error){0});
    fuzz_check_output(&out);
}

static void compare_heaps(const struct buffer *input)
{
    AUTO_FREE struct heap_scan *scan = alloc_zeroed(1, sizeof *scan);
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer out = {0};
    struct heap_baseline baseline = {0};
    buffer_add(&text, input->data, input->size);
    if (heap_baseline_read(&baseline, &text, &(struct error){0})) {
        heap_write_changes_json(&out, &baseline, scan);
        heap_write_changes_text(&out, &baseline, scan, &(struct scan_style){80});
    }
    fuzz_check_output(&out);
    group_list_free(&baseline.groups);
}

static void fuzz_json(struct buffer *input)
{
    AUTO_FREE struct region_scan *scan = NEW(struct region_scan, .page_size = 4096);
    AUTO_BUFFER struct buffer out = {0};
    struct region_baseline baseline = {0};
    compare_heaps(input);
    if (region_baseline_read(&baseline, input, &(struct error){0})) {
        struct region_comparison comparison = {&baseline, scan,
                                               regions_compare(&baseline.map, &scan->map)};
        changes_write_json(&out, &comparison);
        changes_write_text(&out, &comparison,
                           &(struct region_style){.in_pages = true, .width = 80});
        vec_free(&comparison.changes);
    }
    fuzz_check_output(&out);
    region_map_free(&baseline.map);
}

/* What was read has to survive being written and read again. */
static void fuzz_settings(struct buffer *input)
{
    AUTO_BUFFER struct buffer first = {0};
    AUTO_BUFFER struct buffer second = {0};
    struct settings settings = settings_default(), again = settings_default();
    pattern_list patterns = {0};
    parse_duration(input->data, SECOND_NS, &(int64_t){0});
    buffer_add(&first, input->data, input->size);
    suppressions_parse(&first, &patterns);
    vec_free(&patterns);
    first.size = 0;
    settings_parse(&settings, input, &(struct error){0});
    settings_write(&settings, &first);
    AUTO_FREE char *written = alloc_text(buffer_text(&first));
    const bool is_sound = settings_parse(&again, &first, &(struct error){0});
    settings_write(&again, &second);
    if (!is_sound || strcmp(written, buffer_text(&second)) != 0)
        abort();
}

const struct fuzz_target *fuzz_target_named(const char *name)
{
    static const struct fuzz_target targets[] = {
        {"proc", fuzz_proc},       {"perfmap", fuzz_perf_map},    {"report", fuzz_report},
        {"json", fuzz_json},       {"recording", fuzz_recording}, {"settings", fuzz_settings},
        {"elf", fuzz_elf},         {"heap", fuzz_heap},           {"alloclog", fuzz_alloc_log},
        {"samples", fuzz_samples}, {"folded", fuzz_folded},       {"trace", fuzz_trace_records},
        {"names", fuzz_names},     {"question", fuzz_question},   {"cells", fuzz_cells},
    };
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        const char *rest = text_after(name, targets[i].name);
        if (rest && (!*rest || *rest == '-'))
            return &targets[i];
    }
    return NULL;
}

/* With no room to spare, so that a sanitizer sees any read past the end. */
void fuzz_run(const struct fuzz_target *target, const void *bytes, size_t size)
{
    AUTO_BUFFER struct buffer input = {alloc_zeroed(size + 1, 1), size, size + 1};
    if (size)
        memcpy(input.data, bytes, size);
    target->run(&input);
}
