#pragma once

/* Reads back a report that json.h wrote, also after it has been through jq or an editor. */

#include "libcore/base/error.h"
#include "libcore/report/value.h"

struct json_item;

/* An item's member, borrowed from it; absent unless it is what the unit calls for. */
struct value json_item_get(const struct json_item *item, const char *key, enum unit unit);

/* The report is one object. Its one long list is never held whole, but taken an item at a time. */
struct json_report_reader {
    const char *list_key;
    bool (*take_item)(void *context, const struct json_item *item, struct error *error);
    /* Last, with all the other members. `has_list` is false if that was missing or null. */
    bool (*take_rest)(void *context, const struct json_item *rest, bool has_list,
                      struct error *error);
    void *context;
};

bool json_read_report(struct buffer *text, const struct json_report_reader *reader,
                      struct error *error);
