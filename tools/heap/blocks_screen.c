#include "tools/heap/blocks_screen.h"

#include <inttypes.h>
#include <unistd.h>

#include "libcore/base/text.h"
#include "tools/vmmap/pages_screen.h"
#include "tui/table_view.h"

struct blocks_view {
    struct table_view table;
    struct process_label process;
    const char *title;
    VEC(struct block_row) rows;
    uint64_t count;
    struct intern_pool texts;
    struct error error;
};

void blocks_add(struct view *view, struct block_row row)
{
    struct blocks_view *screen = view->context;
    if (screen->count++ >= MAX_LISTED_BLOCKS)
        return;
    row.contents = intern_text(&screen->texts, row.contents);
    row.caller = intern_text(&screen->texts, row.caller);
    vec_push(&screen->rows, row);
}

static void receive(void *owner, void *result)
{
    struct blocks_view *screen = owner;
    const struct alloc_log_answer *answer = result;
    AUTO_BUFFER struct buffer text = {0};
    vec_each (block, &answer->blocks) {
        const char *caller = stack_caller(&text, &answer->reader->parsed_log.stacks, block->stack);
        blocks_add(&screen->table.view, (struct block_row){*block, .caller = caller});
    }
    screen->count = answer->block_count;
    screen->error = answer->error;
    screen->table.placeholder = "None of them is in use now.";
    alloc_log_answer_free(result);
    table_view_refill(&screen->table);
}

void blocks_ask(struct view *view, struct loop *loop, struct alloc_log_query query)
{
    struct blocks_view *screen = view->context;
    column_list_remove(&screen->table.columns, schema_column(&block_schema, "class"));
    screen->table.placeholder = "Looking...";
    view->job = alloc_log_query_start(loop, &screen->process, query, receive, screen);
    job_ask(view->job, NULL, 0);
}

static void fill(struct table_view *view)
{
    const struct blocks_view *screen = view->view.context;
    vec_each (row, &screen->rows)
        table_add(&view->table, row, row->block.address, 0);
}

static void draw_header(struct table_view *view, struct canvas *canvas)
{
    const struct blocks_view *screen = view->view.context;
    canvas_printf(canvas, STYLE_STRONG, "%" PRIu64 " block%s", screen->count,
                  plural(screen->count));
    if (screen->count > screen->rows.count)
        canvas_printf(canvas, STYLE_ALERT, ", %zu listed", screen->rows.count);
    canvas_printf(canvas, STYLE_PLAIN, "  %s", screen->title);
    canvas_newline(canvas);
    if (screen->error.kind)
        canvas_paragraph(canvas, STYLE_ALERT, screen->error.text);
}

static void open_row(struct table_view *view, const void *row)
{
    const struct blocks_view *screen = view->view.context;
    const struct block *block = &((const struct block_row *)row)->block;
    const uint64_t page_size = (uint64_t)getpagesize();
    AUTO_BUFFER struct buffer detail = {0};
    buffer_printf(&detail, "around the %" PRIu64 " bytes at %" PRIx64, block->size, block->address);
    const struct region region = {page_start(block->address, page_size),
                                  page_end(block->address + MAX(block->size, 1U), page_size),
                                  .type = REGION_HEAP, .detail = buffer_text(&detail)};
    tui_push(view->view.tui,
             pages_open(tui_loop(view->view.tui), &screen->process, &region, block->address));
}

static void destroy(struct table_view *view)
{
    struct blocks_view *screen = view->view.context;
    vec_free(&screen->rows);
    intern_free(&screen->texts);
}

struct view *blocks_open(const struct process_label *process, const char *title)
{
    static const struct table_screen kind = {
        .fill = fill, .destroy = destroy, .draw_header = draw_header, .open = open_row};
    struct blocks_view *screen = NEW(struct blocks_view, .process = *process);
    screen->title = intern_text(&screen->texts, title);
    table_view_init(&screen->table, &kind, &block_schema, screen);
    screen->table.sort[0] = sort_key_natural(schema_column(&block_schema, "size"));
    return &screen->table.view;
}
