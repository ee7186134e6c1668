#pragma once

/* The machine as a whole, above the list of processes. */

#include "libcore/instruments/tasks/model/machine.h"
#include "tui/canvas.h"

/* Goes on from where the canvas is in its first line. */
void header_draw(struct canvas *canvas, const struct machine *machine, bool is_short);
