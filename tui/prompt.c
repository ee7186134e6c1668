#include "tui/prompt.h"

#include "libcore/base/alloc.h"
#include "libcore/base/text.h"
#include "tui/input.h"

enum { MAX_TEXT_SIZE = 255, MIN_TEXT_CELLS = 8 };

void prompt_open(struct prompt *prompt, const char *label, const char *text,
                 struct prompt_listener listener)
{
    prompt->listener = listener;
    prompt->label.size = prompt->text.size = 0;
    buffer_add_text(&prompt->label, label);
    buffer_add_text(&prompt->text, text);
}

void prompt_free(struct prompt *prompt)
{
    buffer_free(&prompt->label);
    buffer_free(&prompt->text);
}

static void erase_character(struct buffer *text)
{
    while (text->size && (text->data[--text->size] & 0xc0) == 0x80)
        continue;
}

void prompt_take_key(struct prompt *prompt, int key)
{
    const struct prompt_listener listener = prompt->listener;
    enum prompt_state state = PROMPT_EDITED;
    if (key == INPUT_ENTER || key == INPUT_ESCAPE) {
        state = key == INPUT_ENTER ? PROMPT_ACCEPTED : PROMPT_CANCELLED;
        prompt->listener = (struct prompt_listener){0};
    } else if (key == INPUT_BACKSPACE) {
        erase_character(&prompt->text);
    } else if (key == CONTROL('U')) {
        prompt->text.size = 0;
    } else if (key >= ' ' && key <= UINT8_MAX && prompt->text.size < MAX_TEXT_SIZE) {
        buffer_add_char(&prompt->text, (char)key);
    }
    AUTO_FREE char *text = alloc_text(buffer_text(&prompt->text));
    listener.notify(listener.context, state, text);
}

void prompt_draw(struct prompt *prompt, struct canvas *canvas)
{
    AUTO_BUFFER struct buffer shown = {0};
    text_fit(&shown, buffer_text(&prompt->label),
             (size_t)MAX(canvas_room(canvas) - MIN_TEXT_CELLS, 0), CUT_END);
    canvas_escaped(canvas, STYLE_STRONG, buffer_text(&shown));
    shown.size = 0;
    text_fit(&shown, buffer_text(&prompt->text), (size_t)MAX(canvas_room(canvas) - 1, 0),
             CUT_START);
    canvas_escaped(canvas, STYLE_PLAIN, buffer_text(&shown));
    canvas_escaped(canvas, STYLE_TITLES, " ");
}
