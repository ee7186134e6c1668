#include "tools/ptop/header.h"

#include <inttypes.h>

#include "libcore/instruments/tasks/report/system.h"
#include "tui/meter.h"

enum {
    LABEL_WIDTH = 8,
    MIN_GRAPH = 6,
    GRAPH_COLUMN = 88, /* where the graphs line up on a wide screen */
    BAR_WIDTH = 10,
    METER_WIDTH = BAR_WIDTH + sizeof "255 100% " - 1,
    CPUS_PER_GROUP = 16,
    BUSY_PERCENT = 90,
};

static void draw_graph(struct canvas *canvas, const char *levels)
{
    const int start = canvas->width >= GRAPH_COLUMN + MIN_GRAPH ? GRAPH_COLUMN : canvas->width - 10;
    canvas->column = MIN(MAX(canvas->column + 2, start), canvas->width);
    const size_t room = (size_t)canvas_room(canvas), length = strlen(levels);
    for (size_t i = length - MIN(length, room); room >= MIN_GRAPH && i < length; i++)
        meter_level(canvas, STYLE_LABEL, levels[i] - 1);
}

static enum style style_of(const struct cpu_use *cpu)
{
    return cpu_busy_percent(cpu) >= BUSY_PERCENT ? STYLE_ALERT : STYLE_ACTIVE;
}

static void draw_cpu_meters(struct canvas *canvas, const struct machine *machine)
{
    vec_each (cpu, &machine->cpus) {
        if (canvas->column && canvas_room(canvas) < METER_WIDTH - 1)
            canvas_newline(canvas);
        canvas->column = MAX(canvas->column, MIN(LABEL_WIDTH - 3, canvas->width));
        canvas_printf(canvas, STYLE_LABEL, "%3" PRIu64, cpu->id);
        meter_bar(canvas, style_of(cpu), BAR_WIDTH, cpu_busy_percent(cpu));
        if (cpu->known)
            canvas_printf(canvas, STYLE_PLAIN, "%3.0f%%", cpu_busy_percent(cpu));
        else
            canvas_text(canvas, STYLE_PLAIN, "   -");
        canvas_escaped(canvas, STYLE_PLAIN, "  ");
    }
    canvas_newline(canvas);
}

/* A cell for each id, in groups, after the id that the row starts with. One that is offline is
 * blank. */
static void draw_cpu_cells(struct canvas *canvas, const struct machine *machine)
{
    const int groups = MAX((canvas->width - LABEL_WIDTH + 1) / (CPUS_PER_GROUP + 1), 1);
    const uint64_t per_row = (uint64_t)groups * CPUS_PER_GROUP;
    uint64_t row = UINT64_MAX;
    vec_each (cpu, &machine->cpus) {
        if (cpu->id / per_row != row) {
            if (row != UINT64_MAX)
                canvas_newline(canvas);
            row = cpu->id / per_row;
            canvas_printf(canvas, STYLE_LABEL, "%*" PRIu64, LABEL_WIDTH - 1, row * per_row);
        }
        const int place = (int)(cpu->id % per_row);
        canvas->column = MIN(LABEL_WIDTH + place + place / CPUS_PER_GROUP, canvas->width);
        if (cpu->known)
            meter_level(canvas, style_of(cpu), cpu_busy_percent(cpu));
        else
            canvas_text(canvas, STYLE_FAINT, "?");
    }
    canvas_newline(canvas);
}

static void draw_cpus(struct canvas *canvas, const struct machine *machine)
{
    const int per_row = (canvas->width - LABEL_WIDTH + 4) / METER_WIDTH;
    const int rows = MAX(canvas->height / 9, 1);
    if (machine->cpus.count > (size_t)MAX(per_row * rows, 0))
        draw_cpu_cells(canvas, machine);
    else if (machine->cpus.count)
        draw_cpu_meters(canvas, machine);
}

static bool is_alert(enum header_line line)
{
    return line == HEADER_PARTIAL || line == HEADER_UNCERTAIN || line == HEADER_STUCK;
}

static void draw_line(struct canvas *canvas, const struct system_row *row, enum header_line line)
{
    static const int graphs[HEADER_LINES] = {[HEADER_CPU] = 1 + GRAPH_CPU,
                                             [HEADER_MEMORY] = 1 + GRAPH_MEMORY,
                                             [HEADER_PAGING] = 1 + GRAPH_PAGING,
                                             [HEADER_TRAFFIC] = 1 + GRAPH_NETWORK};
    AUTO_BUFFER struct buffer items = {0};
    const char *label = system_describe(&items, row, line);
    if (!label)
        return;
    canvas_printf(canvas, STYLE_LABEL, "%-*s ", canvas->column ? 0 : LABEL_WIDTH - 1, label);
    if (line == HEADER_STUCK)
        canvas_text(canvas, STYLE_PLAIN, "(W says why) ");
    canvas_list(canvas, is_alert(line) ? STYLE_ALERT : STYLE_PLAIN, buffer_text(&items));
    if (graphs[line])
        draw_graph(canvas, row->machine->graphs[graphs[line] - 1]);
    canvas_newline(canvas);
}

void header_draw(struct canvas *canvas, const struct machine *machine, bool is_short)
{
    /* A low screen keeps its rows for the processes. */
    enum { MIN_FULL_HEIGHT = 14 };
    const struct system_row row = system_row_of(machine);
    is_short |= canvas->height < MIN_FULL_HEIGHT;
    for (enum header_line line = 0; line < HEADER_LINES; line++) {
        if (!is_short || line == HEADER_LOAD || line == HEADER_PROCESSES || is_alert(line))
            draw_line(canvas, &row, line);
        if (!is_short && line == HEADER_CPU)
            draw_cpus(canvas, machine);
    }
}
