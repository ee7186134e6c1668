#pragma once

/* Which tasks are listed, and how they are arranged. */

#include "libcore/instruments/tasks/model/machine.h"
#include "libcore/report/table.h"

enum grouping { GROUP_NONE, GROUP_NAME, GROUP_USER, GROUP_CGROUP, GROUPINGS };

/* The words for these on the command line and in the settings. */
extern const char *const grouping_names[GROUPINGS];
extern const char *const counting_names[COUNTINGS];

/* What the user can choose, and save. */
struct list_style {
    struct column_list columns;
    struct sort_key sort[2];
    enum grouping grouping;
    enum counting counting;
    bool threads, tree;
};

struct list_style list_style_default(void);
/* Puts the thread id beside the process id, or takes it away. */
void list_style_show_tid(struct column_list *columns, bool shown);
/* What the scanner has to read for it: bits of enum need. */
unsigned list_style_needs(const struct list_style *style);
/* What the order and the totals need, and so has to be read for rows that are not shown too. */
unsigned list_style_needs_of_all(const struct list_style *style);

/* Zero lets everything through. */
struct list_scope {
    struct map pids; /* to the start time plus 1, once the process has been seen */
    bool has_user;
    uid_t uid;
};

static inline bool list_scope_is_limited(const struct list_scope *scope)
{
    return scope->pids.count || scope->has_user;
}

bool list_scope_has(const struct list_scope *scope, const struct task *task);
/* Ties each pid to the process that has it now. False once all of them, if any, have gone. */
bool list_scope_follow(struct list_scope *scope, const struct machine *machine);

/* The totals that a table's rows point to. Zero is an empty one. */
struct list_totals {
    VEC(struct task *) sums;
};

void list_totals_free(struct list_totals *totals);

/* Replaces the rows, which borrow from the machine and the totals. A total's members are its
 * children. */
void process_list_fill(struct table *table, struct list_totals *totals, struct machine *machine,
                       const struct list_style *style, const struct list_scope *scope);
