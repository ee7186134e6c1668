/* A flame graph in one file. Its script is the same for every profile, and loads nothing. */

#include <inttypes.h>

#include "libcore/base/text.h"
#include "libcore/instruments/sampler/report/sample_report.h"
#include "libcore/profile/report/call_graph.h"

enum { ROW_HEIGHT = 17, TOP = 48, NARROWEST = 50000 /* parts of the whole */ };

static const char style[] = "<style>text{font:12px sans-serif;fill:#111;pointer-events:none}"
                            ".f{cursor:pointer}.f rect{stroke:#fff}.f:hover rect{stroke:#000}"
                            ".found rect{fill:#e6e}</style>\n";

static const char script[] =
    "<script><![CDATA[\n"
    "const all = [...document.querySelectorAll('.f')].map(box => ({box,\n"
    "  x: parseFloat(box.getAttribute('x')), w: parseFloat(box.getAttribute('width'))}));\n"
    "function zoom(to) {\n"
    "  for (const {box, x, w} of all) {\n"
    "    const left = Math.max(x, to.x), right = Math.min(x + w, to.x + to.w);\n"
    "    box.style.display = right - left > 1e-5 ? '' : 'none';\n"
    "    box.setAttribute('x', (left - to.x) / to.w * 100 + '%');\n"
    "    box.setAttribute('width', Math.max(right - left, 0) / to.w * 100 + '%');\n"
    "  }\n"
    "}\n"
    "document.addEventListener('click', event =>\n"
    "  zoom(all.find(frame => frame.box.contains(event.target)) || {x: 0, w: 100}));\n"
    "document.addEventListener('keydown', event => {\n"
    "  if (event.key != '/') return;\n"
    "  event.preventDefault();\n"
    "  const text = prompt('Find');\n"
    "  for (const {box} of all)\n"
    "    box.classList.toggle('found', !!text && box.lastChild.textContent.includes(text));\n"
    "});\n"
    "]]></script>\n";

static void write_markup_text(struct buffer *out, const char *text)
{
    AUTO_BUFFER struct buffer safe = {0};
    text_escape(&safe, text);
    for (const char *next = buffer_text(&safe); *next; next++) {
        if (strchr("<>&", *next))
            buffer_printf(out, "&#%d;", *next);
        else
            buffer_add_char(out, *next);
    }
}

/* Threads are grey, the kernel is blue, and each library has a warm colour of its own. */
static void write_colour(struct buffer *out, const struct call_node *node, const char *label)
{
    const struct module *module = call_node_module(node);
    const unsigned hue = !module ? 0
                         : module->is_kernel
                             ? 205
                             : (unsigned)(hash_bytes(module->path, strlen(module->path)) % 56);
    buffer_printf(out, "hsl(%u,%d%%,%u%%)", hue, module ? 85 : 0,
                  68 + (unsigned)(hash_bytes(label, strlen(label)) % 12));
}

struct box {
    uint64_t start, all;
    uint32_t y;
};

static void write_box(struct buffer *out, const struct call_node *node, struct box box,
                      const struct sample_report *report)
{
    AUTO_BUFFER struct buffer label = {0};
    const double share = 100.0 * (double)node->cost.total.weight / (double)box.all;
    if (node->location)
        location_add_label(&label, node->location, report->has_long_names);
    else
        thread_group_describe(&label, node->group);
    buffer_printf(out,
                  "<svg class=\"f\" x=\"%.6f%%\" y=\"%u\" width=\"%.6f%%\" height=\"%d\"><title>",
                  100.0 * (double)box.start / (double)box.all, box.y, share, ROW_HEIGHT);
    write_markup_text(out, buffer_text(&label));
    buffer_printf(out, "%s (%" PRIu64 " ", node->is_guessed ? " [guessed]" : "",
                  node->cost.total.weight);
    write_markup_text(out, report->unit ?: node->cost.total.weight == 1 ? "sample" : "samples");
    buffer_printf(out, ", %.2f%%)</title><rect width=\"100%%\" height=\"100%%\" fill=\"", share);
    write_colour(out, node, buffer_text(&label));
    buffer_add_text(out, "\"/><text x=\"3\" y=\"13\">");
    write_markup_text(out, buffer_text(&label));
    buffer_add_text(out, "</text></svg>\n");
}

static void write_heading(struct buffer *out, const struct sample_report *report, uint32_t depth)
{
    AUTO_BUFFER struct buffer title = {0};
    if (!report->title) {
        buffer_printf(&title, "%s (pid %d): ", report->process.name, report->process.id.pid);
        profile_describe(&title, report->profile);
    }
    buffer_printf(out,
                  "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
                  "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"100%%\" height=\"%u\">\n%s"
                  "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n"
                  "<text x=\"4\" y=\"18\" style=\"font-size:15px\">",
                  TOP + (depth + 1) * ROW_HEIGHT, style);
    write_markup_text(out, report->title ?: buffer_text(&title));
    buffer_add_text(out,
                    "</text>\n<text x=\"4\" y=\"36\">Click a frame to zoom in, and the background "
                    "to zoom out. The key / finds a name.</text>\n");
}

void sample_write_svg(struct buffer *out, const struct sample_report *report)
{
    struct tree_shape shape = report->shape;
    shape.merging = report->is_full ? MERGE_NONE : MERGE_SAME;
    AUTO_CALL_TREE struct call_tree tree = call_tree_build(report->profile, report->namer, &shape);
    AUTO_TABLE struct table table = {0};
    call_graph_fill(&table, &tree);
    AUTO_LISTING struct listing listing = table_list(&table, call_graph_order());

    uint32_t depth = 0;
    uint64_t all = 0;
    vec_each (line, &listing.lines) {
        depth = MAX(depth, line->depth);
        all += line->depth ? 0 : ((const struct call_node *)line->row->data)->cost.total.weight;
    }
    write_heading(out, report, depth);
    AUTO_FREE uint64_t *next_start = alloc_zeroed(depth + 2, sizeof *next_start);
    vec_each (line, &listing.lines) {
        const struct call_node *node = line->row->data;
        const uint64_t start = next_start[line->depth + 1] = next_start[line->depth];
        const uint32_t row = shape.inverts ? line->depth : depth - line->depth;
        next_start[line->depth] += node->cost.total.weight;
        if (report->is_full || node->cost.total.weight * NARROWEST >= all)
            write_box(out, node,
                      (struct box){.start = start, .all = all, .y = TOP + row * ROW_HEIGHT},
                      report);
    }
    buffer_printf(out, "%s</svg>\n", script);
}
