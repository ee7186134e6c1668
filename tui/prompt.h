#pragma once

/* A prompt is a line of text that the user types in the footer. */

#include "libcore/base/buffer.h"
#include "tui/canvas.h"

enum prompt_state { PROMPT_EDITED, PROMPT_ACCEPTED, PROMPT_CANCELLED };

struct prompt_listener {
    void (*notify)(void *context, enum prompt_state state, const char *text);
    void *context;
};

struct prompt {
    struct prompt_listener listener; /* without a function while no prompt is open */
    struct buffer label, text;
};

void prompt_open(struct prompt *prompt, const char *label, const char *text,
                 struct prompt_listener listener);
void prompt_free(struct prompt *prompt);
/* The listener may open another prompt. */
void prompt_take_key(struct prompt *prompt, int key);
void prompt_draw(struct prompt *prompt, struct canvas *canvas);
