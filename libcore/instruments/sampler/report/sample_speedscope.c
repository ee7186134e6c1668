/* A profile in the format of the viewer speedscope: one of its profiles for each thread. */

#include "libcore/base/vec_index.h"
#include "libcore/instruments/sampler/report/sample_report.h"
#include "libcore/profile/report/call_graph.h"
#include "libcore/report/json.h"

struct speedscope_writer {
    const struct sample_report *report;
    const struct call_tree *tree;
    struct map frame_index; /* by location_identity(), from 1 */
    VEC(const struct call_node *) frames;
};

static uint64_t frame_of(struct speedscope_writer *writer, const struct call_node *node)
{
    const struct call_node **frame = vec_find_or_add(&writer->frames, &writer->frame_index,
                                                     location_identity(node->location), node);
    return (uint64_t)(frame - writer->frames.items);
}

static void write_profile(struct buffer *out, struct speedscope_writer *writer,
                          const node_list *leaves)
{
    const double factor = (double)(writer->report->interval_ns ?: 1);
    const struct thread_group *group = leaves->items[0]->group;
    AUTO_BUFFER struct buffer name = {0};
    AUTO_VEC node_list path = {0};
    thread_group_describe(&name, group);
    json_open(out, NULL, '{');
    json_text(out, "type", "sampled");
    json_text(out, "name", buffer_text(&name));
    json_text(out, "unit", writer->report->interval_ns ? "nanoseconds" : "none");
    json_value(out, "startValue", value_integer(0));
    json_value(out, "endValue", value_rounded((double)group->first.weight * factor));
    json_open(out, "samples", '[');
    vec_each (leaf, leaves) {
        call_tree_trace(writer->tree, *leaf, &path);
        json_open(out, NULL, '[');
        for (size_t i = path.count - 1; i-- > 0;)
            json_value(out, NULL, value_unsigned(frame_of(writer, path.items[i])));
        json_close(out, ']');
    }
    json_close(out, ']');
    json_open(out, "weights", '[');
    vec_each (leaf, leaves)
        json_value(out, NULL, value_rounded((double)(*leaf)->cost.self.weight * factor));
    json_close(out, ']');
    json_close(out, '}');
}

static void write_frames(struct buffer *out, const struct speedscope_writer *writer)
{
    json_open(out, "frames", '[');
    vec_each (node, &writer->frames) {
        const struct source_location *location = (*node)->location;
        AUTO_BUFFER struct buffer name = {0};
        const bool is_runtime = location->function->runtime_file;
        location_add_label(&name, location, writer->report->has_long_names);
        json_open(out, NULL, '{');
        json_text(out, "name", is_runtime ? location->function->name : buffer_text(&name));
        if (location->file)
            json_text(out, "file", location->file);
        if (is_runtime && location->line)
            json_value(out, "line", value_integer(location->line));
        json_close(out, '}');
    }
    json_close(out, ']');
}

void sample_write_speedscope(struct buffer *out, const struct sample_report *report)
{
    AUTO_CALL_TREE struct call_tree tree =
        call_tree_build(report->profile, report->namer, &report->shape);
    struct speedscope_writer writer = {report, &tree};
    AUTO_FREE node_list *leaves = alloc_zeroed(tree.groups.items.count, sizeof *leaves);
    vec_each (node, &tree.nodes)
        if (node->cost.self.weight)
            vec_push(&leaves[node->group - tree.groups.items.items], node);

    json_open(out, NULL, '{');
    json_text(out, "$schema", "https://www.speedscope.app/file-format-schema.json");
    json_text(out, "name", report->title ?: report->process.name);
    json_text(out, "exporter", "Auscult");
    json_open(out, "profiles", '[');
    for (size_t i = 0; i < tree.groups.items.count; i++) {
        if (leaves[i].count)
            write_profile(out, &writer, &leaves[i]);
        vec_free(&leaves[i]);
    }
    json_close(out, ']');
    json_open(out, "shared", '{');
    write_frames(out, &writer);
    json_close(out, '}');
    json_end_line(out);
    map_free(&writer.frame_index);
    vec_free(&writer.frames);
}
