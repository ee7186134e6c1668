#include "tui/help.h"

#include "libcore/base/text.h"
#include "tui/input.h"
#include "tui/table_view.h"

struct entry {
    char name[24];
    const char *help; /* NULL for a heading */
};

struct help {
    struct table_view table;
    VEC(struct entry) entries;
};

#define ROW_TYPE struct entry
GETTER(get_name, value_text(row->name))
GETTER(get_help, value_text(row->help ?: ""))

static const struct column columns[] = {
    {"name", "KEY", "", get_name, UNIT_TEXT, .width = 12, .flags = COLUMN_UNSORTED},
    {"help", "MEANING", "", get_help, UNIT_TEXT, .width = 8,
     .flags = COLUMN_STRETCH | COLUMN_UNSORTED},
};

struct key_name binding_key_name(const struct binding *binding)
{
    if (binding->key == INPUT_TAB)
        return (struct key_name){"Tab"};
    return (struct key_name){{(char)binding->key}};
}

static void add(struct help *help, const char *name, const char *text)
{
    struct entry *entry = vec_push(&help->entries, (struct entry){.help = text});
    text_copy(entry->name, sizeof entry->name, name);
}

static void fill(struct table_view *view)
{
    const struct help *help = view->view.context;
    vec_each (entry, &help->entries)
        table_add(&view->table, entry, view->table.rows.count, entry->help ? 0 : ROW_ACTIVE);
}

static void draw_header(UNUSED struct table_view *view, struct canvas *canvas)
{
    canvas_text(canvas, STYLE_STRONG, "Help");
    canvas_text(canvas, STYLE_PLAIN, "  the manual is in auscult(7)");
    canvas_newline(canvas);
}

static void destroy(struct table_view *view)
{
    struct help *help = view->view.context;
    vec_free(&help->entries);
}

static const struct binding no_bindings[] = {{0}};

struct view *help_open(const struct view *owner)
{
    static const struct table_screen screen = {
        .bindings = no_bindings, .fill = fill, .draw_header = draw_header, .destroy = destroy};
    struct help *help = alloc_zeroed(1, sizeof *help);
    table_view_init(&help->table, &screen, &(struct schema)SCHEMA(columns), help);

    if (owner->bindings)
        add(help, "THIS VIEW", NULL);
    for (const struct binding *binding = owner->bindings; binding && binding->key; binding++)
        add(help, binding_key_name(binding).text, binding->help);
    add(help, "EVERY VIEW", NULL);
    for (const struct common_key *key = common_keys; key->action != ACTION_NONE; key++)
        add(help, key->names, key->help);
    if (owner->columns)
        add(help, "COLUMNS", NULL);
    for (size_t i = 0; owner->columns && i < owner->columns->count; i++)
        add(help, owner->columns->items[i]->title, owner->columns->items[i]->help);
    return &help->table.view;
}

bool help_is(const struct view *view)
{
    return view->bindings == no_bindings;
}
