#include "libcore/instruments/heap/model/findings.h"

struct heap_findings heap_findings_of(const struct heap_graph *graph, const struct heap *heap)
{
    struct heap_findings findings = {0};
    vec_each (index, &graph->leaked)
        vec_push(&findings.leaked, heap->blocks.items[*index]);
    blocks_sort(&findings.leaked);
    vec_each (damage, &heap->damages)
        vec_push(&findings.damaged, heap->blocks.items[damage->block]);
    return findings;
}

void heap_findings_free(struct heap_findings *findings)
{
    vec_free(&findings->leaked);
    vec_free(&findings->damaged);
}

void heap_confirm_damages(struct heap *heap, const struct heap_findings *earlier)
{
    vec_filter(damage, &heap->damages,
               block_list_has(&earlier->damaged, &heap->blocks.items[damage->block]));
}
