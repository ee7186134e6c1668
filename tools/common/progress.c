#include "tools/common/progress.h"

#include <unistd.h>

#include "libcore/base/buffer.h"
#include "libcore/base/private_file.h"

enum { BAR_CELLS = 24, LINE_CELLS = BAR_CELLS + 8 };

static bool is_shown;

void progress_show(int64_t elapsed_ns, int64_t duration_ns)
{
    /* A job in the background would write over the shell's prompt. */
    if (duration_ns <= 0 || tcgetpgrp(STDERR_FILENO) != getpgrp())
        return;
    const double share = (double)MIN(elapsed_ns, duration_ns) / (double)duration_ns;
    const size_t done = (size_t)(share * BAR_CELLS);
    AUTO_BUFFER struct buffer line = {0};
    buffer_add_text(&line, "\r[");
    buffer_add_repeated(&line, '#', done);
    buffer_add_repeated(&line, '.', BAR_CELLS - done);
    buffer_printf(&line, "] %3.0f%%", share * 100);
    is_shown = write_fully(STDERR_FILENO, line.data, line.size);
}

void progress_hide(void)
{
    if (!is_shown)
        return;
    AUTO_BUFFER struct buffer line = {0};
    buffer_printf(&line, "\r%*s\r", LINE_CELLS + (int)strlen("^C"), "");
    write_fully(STDERR_FILENO, line.data, line.size);
    is_shown = false;
}
