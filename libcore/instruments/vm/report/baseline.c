/* An earlier look at a process: the last, or one that was saved as JSON. */

#include <inttypes.h>

#include "libcore/instruments/vm/report/report.h"
#include "libcore/report/json_read.h"

#define MAX_AMOUNT (INT64_C(1) << 60)

static const char *text_of(struct region_map *map, const struct json_item *item, const char *key)
{
    const struct value value = json_item_get(item, key, UNIT_TEXT);
    return value.kind == VALUE_TEXT && *value.text ? intern_text(&map->texts, value.text) : NULL;
}

/* A type of a later version reads as anonymous. */
static enum region_type type_named(const char *name)
{
    for (enum region_type type = 0; name && type < REGION_TYPE_COUNT; type++)
        if (strcmp(region_type_name(type), name) == 0)
            return type;
    return REGION_ANONYMOUS;
}

static bool read_amount(const struct json_item *item, const char *key, uint64_t *amount)
{
    const struct value value = json_item_get(item, key, UNIT_BYTES);
    *amount = (uint64_t)value.integer;
    return value.kind == VALUE_INTEGER && *amount <= MAX_AMOUNT;
}

static bool take_region(void *context, const struct json_item *item, struct error *error)
{
    struct region_map *map = &((struct region_baseline *)context)->map;
    const struct value start = json_item_get(item, "start", UNIT_ADDRESS);
    const struct value end = json_item_get(item, "end", UNIT_ADDRESS);
    const char *protection = text_of(map, item, "protection");
    struct region region = {
        .start = (uint64_t)start.integer,
        .end = (uint64_t)end.integer,
        .protection = protection_parse(protection ?: ""),
        .type = type_named(text_of(map, item, "type")),
        .detail = text_of(map, item, "detail"),
    };
    struct memory_use *use = &region.use;
    region.path = region.type == REGION_KERNEL ? region.detail : text_of(map, item, "path");
    use->virtual_bytes = region.end - region.start;
    if (!start.kind || !end.kind || region.end <= region.start ||
        region.end - region.start > MAX_AMOUNT || !protection ||
        !read_amount(item, "resident_bytes", &use->resident_bytes) ||
        !read_amount(item, "dirty_bytes", &use->dirty_bytes) ||
        !read_amount(item, "swapped_bytes", &use->swapped_bytes) ||
        !read_amount(item, "hugetlb_bytes", &use->hugetlb_bytes))
        return fail(error, ERROR_FAILED, "region %zu lacks a sound range, protection or size",
                    map->regions.count + 1);
    vec_push(&map->regions, region);
    return true;
}

static int compare_starts(const void *left, const void *right)
{
    return COMPARE(((const struct region *)left)->start, ((const struct region *)right)->start);
}

static bool take_header(void *context, const struct json_item *header, bool has_regions,
                        struct error *error)
{
    struct region_baseline *baseline = context;
    struct region_map *map = &baseline->map;
    const int64_t version = json_item_get(header, "format_version", UNIT_ID).integer;
    if (version > REGION_REPORT_VERSION)
        return fail(error, ERROR_FAILED, "it is of format version %" PRId64 ", from a later vmmap",
                    version);
    if (!has_regions || !map->regions.count)
        return fail(error, ERROR_FAILED, "it lists no regions");
    baseline->time_ns = MAX(json_item_get(header, "time", UNIT_TIME).integer, 0);
    baseline->pid = (pid_t)json_item_get(header, "pid", UNIT_ID).integer;
    vec_sort(&map->regions, compare_starts);
    for (size_t i = 1; i < map->regions.count; i++)
        if (map->regions.items[i].start < map->regions.items[i - 1].end)
            return fail(error, ERROR_FAILED, "two regions overlap at 0x%" PRIx64,
                        map->regions.items[i].start);
    return true;
}

bool region_baseline_read(struct region_baseline *baseline, struct buffer *text,
                          struct error *error)
{
    return json_read_report(text,
                            &(struct json_report_reader){.list_key = "regions",
                                                         .take_item = take_region,
                                                         .take_rest = take_header,
                                                         .context = baseline},
                            error);
}

void region_baseline_renew(struct region_baseline *baseline, struct region_scan *scan)
{
    region_map_free(&baseline->map);
    *baseline = (struct region_baseline){
        .map = scan->map, .time_ns = scan->time_ns, .pid = scan->process.id.pid};
    scan->map = (struct region_map){0};
}
