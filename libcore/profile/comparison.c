#include "libcore/profile/comparison.h"

#include <math.h>

#include "libcore/base/vec_index.h"

#define DEVIATIONS 1.96

void comparison_free(struct comparison *comparison)
{
    vec_free(&comparison->changes);
}

/* Sample counts follow a Poisson distribution. Until finish(), `error` holds the variance. */
static void add_amount(struct difference *difference, struct sampled amount, double factor,
                       bool is_after)
{
    const double value = (double)amount.weight * factor;
    *(is_after ? &difference->after : &difference->before) += value;
    difference->error += amount.samples ? value * value / (double)amount.samples : 0;
}

static void add_side(struct comparison *comparison, struct map *index, const struct call_tree *tree,
                     bool is_after)
{
    const struct scale *scale = tree->scale;
    const double factor = comparison->setup
                              ? (double)(scale->setup->unit_ns ?: scale->setup->unit_bytes ?: 1)
                              : 100.0 / (double)MAX(scale->all.weight, 1);
    add_amount(&comparison->all, scale->all, factor, is_after);
    vec_each (node, &tree->nodes) {
        const struct function *function = node->location->function;
        struct function_change *change =
            vec_find_or_add(&comparison->changes, index, function_name_identity(function),
                            (struct function_change){function, .comparison = comparison});
        add_amount(&change->self, node->cost.self, factor, is_after);
        add_amount(&change->total, node->cost.total, factor, is_after);
    }
}

static void finish(struct difference *difference)
{
    difference->error = DEVIATIONS * sqrt(difference->error);
}

static int compare_changes(const void *left, const void *right)
{
    const struct function_change *a = left, *b = right;
    return COMPARE(b->self.after - b->self.before, a->self.after - a->self.before)
               ?: COMPARE(b->total.after - b->total.before, a->total.after - a->total.before)
                      ?: COMPARE(function_name_identity(a->function), function_name_identity(b->function));
}

bool comparison_build(struct comparison *comparison, const struct call_tree *before,
                      const struct call_tree *after, bool by_shares, struct error *error)
{
    const struct sampling_setup *a = before->scale->setup, *b = after->scale->setup;
    AUTO_MAP struct map index = {0};
    *comparison = (struct comparison){.setup = by_shares ? NULL : a};
    if (!by_shares &&
        (strcmp(a->event ?: "", b->event ?: "") != 0 || a->has_all_states != b->has_all_states))
        return fail(error, ERROR_FAILED,
                    "the two did not sample the same thing; --shares compares them all the same");
    add_side(comparison, &index, before, false);
    add_side(comparison, &index, after, true);
    comparison->all.error = by_shares ? 0 : comparison->all.error;
    finish(&comparison->all);
    vec_each (change, &comparison->changes) {
        finish(&change->self);
        finish(&change->total);
    }
    vec_sort(&comparison->changes, compare_changes);
    return true;
}

double comparison_percent(const struct comparison *comparison, double change)
{
    return comparison->all.before > 0 ? 100 * change / comparison->all.before : 0;
}

static bool exceeds(const struct comparison *comparison, const struct difference *difference,
                    double percent)
{
    return comparison_percent(comparison,
                              difference->after - difference->before - difference->error) > percent;
}

const struct difference *comparison_regression(const struct comparison *comparison, double percent)
{
    vec_each (change, &comparison->changes)
        if (exceeds(comparison, &change->self, percent))
            return &change->self;
    return exceeds(comparison, &comparison->all, percent) ? &comparison->all : NULL;
}
