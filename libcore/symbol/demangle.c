#include "libcore/symbol/demangle.h"

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1 /* or libiberty declares its own */
#include <libiberty/demangle.h>

#include "libcore/base/alloc.h"
#include "libcore/base/buffer.h"

/* A crafted name of a few hundred bytes can expand to gigabytes. */
enum { MAX_MANGLED_LENGTH = 4096, MAX_DEMANGLED_LENGTH = 16384 };

struct expansion {
    struct buffer text;
    jmp_buf escape;
};

/* The demanglers have no way to be told to stop; the C++ one holds nothing but stack meanwhile. */
static void collect(const char *piece, size_t size, void *context)
{
    struct expansion *expansion = context;
    if (expansion->text.size + size > MAX_DEMANGLED_LENGTH)
        longjmp(expansion->escape, 1);
    buffer_add(&expansion->text, piece, size);
}

static bool expand(const char *symbol, struct expansion *expansion)
{
    if (setjmp(expansion->escape))
        return false;
    if (rust_demangle_callback(symbol, DMGL_NO_OPTS, collect, expansion))
        return true;
    expansion->text.size = 0;
    return cplus_demangle_v3_callback(symbol, DMGL_PARAMS | DMGL_ANSI, collect, expansion);
}

char *demangle(const char *symbol)
{
    /* A debug file's symbols carry their version, as in "pthread_cond_wait@@GLIBC_2.3.2". */
    char *plain = alloc_text(symbol);
    char *version = strchr(plain, '@');
    if (version && version != plain)
        *version = '\0';
    struct expansion expansion = {0};
    if (plain[0] != '_' || strlen(plain) > MAX_MANGLED_LENGTH || !expand(plain, &expansion)) {
        buffer_free(&expansion.text);
        return plain;
    }
    free(plain);
    return buffer_text(&expansion.text);
}
