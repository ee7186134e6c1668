/* auscult-rescue: all the tools in one static executable, for a machine where nothing can be
 * installed. */

#include <errno.h>
#include <nss.h>
#include <stdio.h>
#include <stdlib.h>

#include "config.h"
#include "libcore/base/alloc.h"
#include "libcore/base/text.h"

/* The build defines this as TOOL(name) for each, and compiles each tool's main as name_main. */
#ifndef EACH_TOOL
#define EACH_TOOL TOOL(ptop)
#endif

#define TOOL(name) int name##_main(int argc, char **argv);
EACH_TOOL
#undef TOOL

static const struct {
    const char *name;
    int (*main)(int argc, char **argv);
} tools[] = {
#define TOOL(name) {#name, name##_main},
    EACH_TOOL
#undef TOOL
};

/* Another machine's libraries would not fit our copy of the C library, so none is ever loaded. */
void *refuse_library(const char *name, int flags);

void *refuse_library(UNUSED const char *name, UNUSED int flags)
{
    return NULL;
}

/* The build sends every call of these here, as tools/common/malloc_hook.c has it in the other
 * tools. */
/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
__typeof__(malloc) __real_malloc, __wrap_malloc;
__typeof__(calloc) __real_calloc, __wrap_calloc;
__typeof__(realloc) __real_realloc, __wrap_realloc;

void *__wrap_malloc(size_t size)
{
    return ALLOC_FOR_LIBRARY(__real_malloc(size), 1, size);
}

void *__wrap_calloc(size_t count, size_t size)
{
    return ALLOC_FOR_LIBRARY(__real_calloc(count, size), count, size);
}

void *__wrap_realloc(void *memory, size_t size)
{
    return ALLOC_FOR_LIBRARY(__real_realloc(memory, size), 1, size);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static int finish(void)
{
    return fflush(stdout) == 0 ? 0 : (perror("auscult-rescue: cannot write the output"), 1);
}

/* The tool is the first argument, or the name of a link to this file. */
int main(int argc, char **argv)
{
    __nss_configure_lookup("passwd", "files");
    for (int skipped = 0; skipped < MIN(argc, 2); skipped++)
        for (size_t i = 0; i < COUNT_OF(tools); i++)
            if (strcmp(text_base_name(argv[skipped]), tools[i].name) == 0)
                return tools[i].main(argc - skipped, argv + skipped);

    const bool wants_help =
        argc == 2 && (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0);
    if (argc == 2 && strcmp(argv[1], "--version") == 0)
        return puts("auscult-rescue (Auscult) " PACKAGE_VERSION), finish();
    FILE *out = wants_help ? stdout : stderr;
    fputs("usage: auscult-rescue TOOL [ARG]...; the tools are", out);
    for (size_t i = 0; i < COUNT_OF(tools); i++)
        fprintf(out, " %s", tools[i].name);
    fputc('\n', out);
    return wants_help ? finish() : 2;
}
