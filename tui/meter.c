#include "tui/meter.h"

#include <wchar.h>

#include "libcore/base/buffer.h"

enum { LEVELS = 8, FULL_BLOCK = 0x2588 };

void meter_bar(struct canvas *canvas, enum style style, int cells, double percent)
{
    const int inside = MAX(cells - 2, 0);
    const int filled = (int)(CLAMP(percent, 0, 100) * inside / 100 + 0.5);
    AUTO_BUFFER struct buffer bar = {0};
    buffer_add_repeated(&bar, '|', (size_t)filled);
    buffer_add_repeated(&bar, ' ', (size_t)(inside - filled));
    canvas_escaped(canvas, STYLE_FAINT, "[");
    canvas_escaped(canvas, style, buffer_text(&bar));
    canvas_escaped(canvas, STYLE_FAINT, "]");
}

void meter_level(struct canvas *canvas, enum style style, double percent)
{
    static const char *const glyphs[2][LEVELS] = {
        {"_", ".", ":", "-", "=", "+", "*", "#"},
        {"\u2581", "\u2582", "\u2583", "\u2584", "\u2585", "\u2586", "\u2587", "\u2588"},
    };
    const int level = (int)(CLAMP(percent, 0, 100) * (LEVELS - 1) / 100 + 0.5);
    canvas_escaped(canvas, style, glyphs[wcwidth(FULL_BLOCK) == 1][level]);
}
