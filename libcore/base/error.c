#include "libcore/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "libcore/base/shortage.h"

void error_set(struct error *error, enum error_kind kind, const char *format, ...)
{
    const struct error *shortage = shortage_noted();
    if (shortage)
        *error = *shortage;
    if (shortage || (kind != ERROR_SHORTAGE && shortage_describe(errno, error)))
        return;
    va_list arguments;
    va_start(arguments, format);
    error->kind = kind;
    vsnprintf(error->text, sizeof error->text, format, arguments);
    va_end(arguments);
}
