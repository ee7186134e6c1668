#include "tui/chooser.h"

struct choice {
    const struct column *column;
    bool chosen;
};

struct chooser {
    struct table_view table;
    struct table_view *owner;
    const struct schema *schema;
    struct choice choices[MAX_COLUMNS];
};

#define ROW_TYPE struct choice
GETTER(get_mark, value_text(row->chosen ? "[x]" : "[ ]"))
GETTER(get_key, value_text(row->column->key))
GETTER(get_help, value_text(row->column->help))

static const struct column columns[] = {
    {"chosen", "ON", "whether it is shown", get_mark, UNIT_TEXT, 3, .flags = COLUMN_UNSORTED},
    {"key", "COLUMN", "its name for --columns", get_key, UNIT_TEXT, 14, .flags = COLUMN_UNSORTED},
    {"help", "MEANING", "what it shows", get_help, UNIT_TEXT, 8, 1,
     COLUMN_STRETCH | COLUMN_UNSORTED},
};

static void add(struct chooser *chooser, const struct column *column, bool chosen)
{
    struct table *table = &chooser->table.table;
    struct choice *choice = &chooser->choices[table->rows.count];
    *choice = (struct choice){column, chosen};
    table_add(table, choice, (uintptr_t)column, chosen ? ROW_ACTIVE : 0);
}

/* Those that are shown come first, in their order. */
static void fill(struct table_view *view)
{
    struct chooser *chooser = view->view.context;
    const struct column_list *chosen = &chooser->owner->columns;
    for (size_t i = 0; i < chosen->count; i++)
        add(chooser, chosen->items[i], true);
    for (size_t i = 0; i < chooser->schema->count; i++)
        if (column_list_index(chosen, &chooser->schema->columns[i]) == chosen->count)
            add(chooser, &chooser->schema->columns[i], false);
}

static void changed(struct chooser *chooser)
{
    chooser->table.user_chose = true;
    table_view_refill(&chooser->table);
    table_view_update(chooser->owner);
}

/* A new column goes before a last one that stretches. */
static void toggle(struct table_view *view, const void *row)
{
    struct chooser *chooser = view->view.context;
    struct column_list *list = &chooser->owner->columns;
    const struct choice *choice = row;
    const bool last_stretches = list->items[list->count - 1]->flags & COLUMN_STRETCH;
    if (!choice->chosen)
        column_list_insert(list, list->count - last_stretches, choice->column);
    else if (list->count > 1)
        column_list_remove(list, choice->column);
    changed(chooser);
}

static void move(struct view *base)
{
    const size_t step = base->key == '-' ? SIZE_MAX : 1;
    struct chooser *chooser = base->context;
    struct column_list *list = &chooser->owner->columns;
    const struct choice *choice = table_view_selected(&chooser->table);
    const size_t index = choice ? column_list_index(list, choice->column) + step : SIZE_MAX;
    if (!choice || !choice->chosen || index >= list->count)
        return;
    column_list_remove(list, choice->column);
    column_list_insert(list, index, choice->column);
    changed(chooser);
}

static void draw_header(UNUSED struct table_view *view, struct canvas *canvas)
{
    canvas_text(canvas, STYLE_STRONG, "Columns");
    canvas_text(canvas, STYLE_PLAIN, "  Enter shows or hides one; a narrow screen drops some");
    canvas_newline(canvas);
}

struct view *chooser_open(struct table_view *owner, const struct schema *schema)
{
    static const struct binding bindings[] = {
        {'-', "earlier", "move the column to the left", move},
        {'+', "later", "move the column to the right", move},
        {0},
    };
    static const struct table_screen screen = {
        .bindings = bindings, .fill = fill, .draw_header = draw_header, .open = toggle};
    struct chooser *chooser = NEW(struct chooser, .owner = owner, .schema = schema);
    table_view_init(&chooser->table, &screen, &(struct schema)SCHEMA(columns), chooser);
    return &chooser->table.view;
}
