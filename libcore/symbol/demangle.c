#include "libcore/symbol/demangle.h"

#include <ctype.h>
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

static bool follows_operator(const char *name, const char *at)
{
    static const char word[] = "operator";
    while (at > name && strchr("<>-=", at[-1]))
        at--;
    return (size_t)(at - name) >= strlen(word) &&
           memcmp(at - strlen(word), word, strlen(word)) == 0;
}

/* Where the bracket that opens here is closed, or NULL. */
static const char *closing_of(const char *name, const char *opening)
{
    size_t depth = 0;
    for (const char *at = opening; *at; at++) {
        if ((*at != '<' && *at != '>') || at[-1] == '-' || follows_operator(name, at))
            continue;
        depth += *at == '<' ? 1 : (size_t)-1;
        if (depth == 0)
            return at;
    }
    return NULL;
}

/* Rust's "<T as Trait>" and "<impl T>" are no arguments, but the name itself. */
char *shorten_templates(const char *name)
{
    enum { MAX_ARGUMENTS_LENGTH = 24 };
    struct buffer text = {0};
    bool is_balanced = true;
    for (const char *at = name; *at; at++) {
        const bool opens = is_balanced && *at == '<' && at > name &&
                           (isalnum((unsigned char)at[-1]) || at[-1] == '_' ||
                            (at[-1] == ':' && strncmp(at, "<impl ", strlen("<impl ")) != 0)) &&
                           !follows_operator(name, at);
        const char *closing = opens ? closing_of(name, at) : NULL;
        is_balanced &= !opens || closing;
        buffer_add_char(&text, *at);
        if (closing && closing - at > MAX_ARGUMENTS_LENGTH) {
            buffer_add_text(&text, "...");
            at = closing - 1;
        }
    }
    return buffer_text(&text);
}
