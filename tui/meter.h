#pragma once

/* Draws percentages as bars, in block characters if the locale has them and else in ASCII. */

#include "tui/canvas.h"

/* "[|||   ]" in `cells`, the brackets included. */
void meter_bar(struct canvas *canvas, enum style style, int cells, double percent);
/* One cell, as high as the percentage. */
void meter_level(struct canvas *canvas, enum style style, double percent);
