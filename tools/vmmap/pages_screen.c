#include "tools/vmmap/pages_screen.h"

#include <inttypes.h>
#include <unistd.h>

#include "libcore/instruments/vm/page_dump.h"
#include "libcore/instruments/vm/report/page_picture.h"

enum { LINE_BYTES = 16, PICTURE_SHARE = 3 };

struct pages_view {
    struct view view;
    struct watch *timer;
    struct region region;             /* with a detail of its own */
    uint64_t page_size, cursor;       /* the dump's first address */
    struct page_dump *states, *bytes; /* the latest that had each; they may be the same */
    struct error error;
    bool is_due;

    /* Of the last frame. */
    struct page_picture picture;
    int picture_row, width, dump_rows;
};

/* The picture is of the whole region, or of the stretch of a vast one that holds the cursor. */
static uint64_t picture_start(const struct pages_view *self)
{
    return self->cursor -
           (self->cursor - self->region.start) % (PAGE_DUMP_MAX_PAGES * self->page_size);
}

static void ask(struct pages_view *self)
{
    const uint64_t end = self->region.end, first_page = picture_start(self);
    const uint64_t first_piece = page_start(self->cursor, PAGE_DUMP_PIECE_SIZE);
    const bool needs_states =
        self->is_due || !self->states || self->states->request.first_page != first_page;
    const struct page_dump_request request = {
        .first_page = first_page,
        .page_count = needs_states
                          ? MIN((end - first_page) / self->page_size, (uint64_t)PAGE_DUMP_MAX_PAGES)
                          : 0,
        .first_piece = first_piece,
        .piece_count = self->region.is_device ? 0
                                              : MIN((end - first_piece) / PAGE_DUMP_PIECE_SIZE,
                                                    (uint64_t)PAGE_DUMP_PIECES),
    };
    job_ask(self->view.job, &request, sizeof request);
}

static void rest(struct pages_view *self, int64_t cost_ns);

static void refresh(void *context)
{
    struct pages_view *self = context;
    self->is_due = !self->view.paused;
    if (self->is_due)
        ask(self);
    else
        rest(self, 0);
}

static void rest(struct pages_view *self, int64_t cost_ns)
{
    loop_cancel(&self->timer);
    self->timer = loop_timer(tui_loop(self->view.tui), lock_rest_ns(cost_ns), 0,
                             (struct callback){refresh, self});
}

static void receive(void *owner, void *result)
{
    struct pages_view *self = owner;
    struct page_dump *dump = result;
    if (self->bytes != self->states)
        free(self->bytes);
    self->bytes = dump;
    self->error = dump->error;
    if (dump->request.page_count) {
        free(self->states);
        self->states = dump;
        self->is_due = false;
    }
    if (dump->request.page_count || (dump->error.kind && dump->error.kind != ERROR_GONE))
        rest(self, dump->error.kind == ERROR_BLOCKED ? 0 : dump->cost_ns);
    tui_redraw(&self->view);
}

static void draw_title(const struct pages_view *self, struct canvas *canvas)
{
    const struct region *region = &self->region;
    canvas_text(canvas, STYLE_STRONG, region_type_name(region->type));
    canvas_printf(canvas, STYLE_PLAIN, "  %" PRIx64 "-%" PRIx64 "  %s", region->start, region->end,
                  shown_bytes(region->end - region->start).text);
    canvas_printf(canvas, STYLE_FAINT, "  %s", region->detail);
    canvas_newline(canvas);
    if (self->error.kind)
        canvas_paragraph(canvas, STYLE_ALERT, self->error.text);
    else if (region->is_device)
        canvas_paragraph(canvas, STYLE_FAINT,
                         "A device's memory is not read, since that may have effects.");
    else if (region_hides_swapped_pages(region))
        canvas_paragraph(canvas, STYLE_ALERT,
                         "Some of this shared memory is in swap, and is drawn as untouched.");
}

static void draw_picture(struct pages_view *self, struct canvas *canvas)
{
    const struct page_dump_request *request = &self->states->request;
    const size_t cells = (size_t)self->width * (size_t)MAX(canvas->height / PICTURE_SHARE, 1);
    AUTO_BUFFER struct buffer text = {0};
    self->picture = (struct page_picture){.states = self->states->page_states,
                                          .page_count = request->page_count,
                                          .start = request->first_page,
                                          .page_size = self->page_size};
    page_picture_fit(&self->picture, cells);
    page_picture_describe(&text, &self->picture,
                          request->page_count * self->page_size <
                              self->region.end - self->region.start);
    canvas_list(canvas, STYLE_LABEL, buffer_text(&text));
    canvas_newline(canvas);

    self->picture_row = canvas->row;
    const uint64_t here =
        (self->cursor - request->first_page) / page_picture_cell_bytes(&self->picture);
    for (size_t cell = 0; cell < self->picture.cell_count; cell++) {
        const char mark[] = {page_picture_mark(&self->picture, cell), '\0'};
        canvas_escaped(canvas,
                       cell == here              ? STYLE_SELECTED
                       : *mark == MARK_UNTOUCHED ? STYLE_FAINT
                       : *mark == MARK_SWAPPED   ? STYLE_ALERT
                                                 : STYLE_ACTIVE,
                       mark);
        if ((cell + 1) % (size_t)self->width == 0 || cell + 1 == self->picture.cell_count)
            canvas_newline(canvas);
    }
}

static void draw_dump(struct pages_view *self, struct canvas *canvas)
{
    const struct page_dump *dump = self->bytes;
    const uint64_t first = dump->request.first_piece;
    AUTO_BUFFER struct buffer text = {0};
    self->dump_rows = MAX(canvas->height - canvas->row, 1);
    for (uint64_t offset = self->cursor - first;
         offset < dump->request.piece_count * PAGE_DUMP_PIECE_SIZE && canvas_room(canvas) &&
         dump->has_bytes;
         offset += LINE_BYTES) {
        const enum page_state state = dump->piece_states[offset / PAGE_DUMP_PIECE_SIZE];
        canvas_printf(canvas, STYLE_LABEL, "%012" PRIx64, first + offset);
        text.size = 0;
        const bool is_read = dump->is_read[offset / PAGE_DUMP_PIECE_SIZE];
        if (is_read)
            hex_dump_line(&text, dump->bytes + offset, LINE_BYTES);
        else
            buffer_printf(&text, "  %s, %s", page_state_name(state),
                          state == PAGE_RESIDENT ? "but it cannot be read" : "and left so");
        canvas_escaped(canvas, is_read ? STYLE_PLAIN : STYLE_FAINT, buffer_text(&text));
        canvas_newline(canvas);
    }
}

static void draw(struct view *view, struct canvas *canvas)
{
    struct pages_view *self = view->context;
    self->width = MAX(canvas->width, 1);
    draw_title(self, canvas);
    if (self->states)
        draw_picture(self, canvas);
    if (self->bytes)
        draw_dump(self, canvas);
}

static void go_to(struct pages_view *self, uint64_t address)
{
    self->cursor = CLAMP(address, self->region.start, self->region.end - LINE_BYTES);
    ask(self);
}

static bool act(struct view *view, enum action action)
{
    struct pages_view *self = view->context;
    const uint64_t size = self->region.end - self->region.start,
                   offset = self->cursor - self->region.start;
    const uint64_t cell =
        self->picture.cell_count ? page_picture_cell_bytes(&self->picture) : self->page_size;
    const int64_t lines =
        keymap_distance(action, MAX(self->dump_rows, 1), (ptrdiff_t)(size / LINE_BYTES));
    const uint64_t last_page = size - MIN(size, (uint64_t)MAX(self->dump_rows, 1) * LINE_BYTES);
    if (action == ACTION_LEFT)
        go_to(self, self->cursor - MIN(offset, offset % cell ?: cell));
    else if (action == ACTION_RIGHT)
        go_to(self,
              self->cursor + (offset - offset % cell + cell < size ? cell - offset % cell : 0));
    else if (lines)
        go_to(self, self->region.start + (uint64_t)CLAMP((int64_t)offset + lines * LINE_BYTES, 0,
                                                         (int64_t)MAX(last_page, offset)));
    return lines || action == ACTION_LEFT || action == ACTION_RIGHT;
}

static void click(struct view *view, int row, int column)
{
    struct pages_view *self = view->context;
    const size_t cell = (size_t)(row - self->picture_row) * (size_t)self->width + (size_t)column;
    if (row >= self->picture_row && cell < self->picture.cell_count)
        go_to(self, self->picture.start + cell * page_picture_cell_bytes(&self->picture));
}

static void find_resident(struct view *view)
{
    struct pages_view *self = view->context;
    const struct page_dump *dump = self->states;
    for (uint64_t page = dump ? (self->cursor - dump->request.first_page) / self->page_size + 1 : 0;
         dump && page < dump->request.page_count; page++) {
        if (dump->page_states[page] == PAGE_RESIDENT) {
            go_to(self, dump->request.first_page + page * self->page_size);
            return;
        }
    }
    tui_message(view->tui, STYLE_PLAIN, "no later page in the picture is resident");
}

static void destroy(struct view *view)
{
    struct pages_view *self = view->context;
    loop_cancel(&self->timer);
    if (self->bytes != self->states)
        free(self->bytes);
    free(self->states);
    free((char *)self->region.detail);
}

struct view *pages_open(struct loop *loop, const struct process_label *process,
                        const struct region *region, uint64_t address)
{
    static const struct view_class class = {
        .draw = draw, .act = act, .click = click, .destroy = destroy};
    static const struct binding bindings[] = {
        {'n', "next resident", "go to the next resident page; left and right go by a cell",
         find_resident},
        {0},
    };
    struct pages_view *self =
        NEW(struct pages_view, .view = {.class = &class, .bindings = bindings},
            .page_size = (uint64_t)getpagesize(), .cursor = page_start(address, LINE_BYTES),
            .region = {.start = region->start,
                       .end = region->end,
                       .is_device = region->is_device,
                       .shared = region->shared,
                       .use = region->use,
                       .type = region->type,
                       .detail = alloc_text(region->detail ?: "")});
    self->view.context = self;
    self->view.job = page_dumper_start(loop, process, receive, self);
    ask(self);
    return &self->view;
}
