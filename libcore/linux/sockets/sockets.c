#include "libcore/linux/sockets/sockets.h"

#include <arpa/inet.h>

#include "libcore/base/parse.h"
#include "libcore/base/text.h"
#include "libcore/linux/proc/procfs.h"
#include "libcore/linux/sockets/endpoints.h"
#include "libcore/record/descriptor_type.h"

enum { MAX_WORDS = 10, WORD_DIGITS = 8 };

void sockets_free(struct sockets *sockets)
{
    map_free_with(&sockets->descriptions, free);
    map_free(&sockets->unsent);
}

/* The address is in 32-bit words as this CPU has them, then comes a colon and the port. */
static bool add_endpoint(struct buffer *out, const char *text)
{
    uint32_t words[4];
    uint64_t number;
    const size_t count = strcspn(text, ":") / WORD_DIGITS;
    for (size_t i = 0; i < MIN(count, COUNT_OF(words)); i++) {
        char digits[WORD_DIGITS + 1];
        const char *cursor = digits;
        text_copy(digits, sizeof digits, text + i * WORD_DIGITS);
        words[i] = scan_hex(&cursor, &number) ? (uint32_t)number : 0;
    }
    text += count * WORD_DIGITS;
    if ((count != 1 && count != COUNT_OF(words)) || !scan_char(&text, ':') ||
        !scan_hex(&text, &number))
        return false;
    buffer_add_char(out, ' ');
    endpoints_add_inet(out, count == 1 ? AF_INET : AF_INET6, words, (unsigned)number);
    return number;
}

/* The words are: slot, local, remote, state, unsent:unread, timer, retries, uid, timeout, inode. */
static const char *describe_inet(struct buffer *out, char *const *words, bool with_state)
{
    static const char *const states[] = {"",           "ESTABLISHED", "SYN_SENT",  "SYN_RECV",
                                         "FIN_WAIT1",  "FIN_WAIT2",   "TIME_WAIT", "CLOSE",
                                         "CLOSE_WAIT", "LAST_ACK",    "LISTEN",    "CLOSING"};
    const char *cursor = words[3];
    uint64_t state;
    add_endpoint(out, words[1]);
    const size_t size = out->size;
    buffer_add_text(out, " ->");
    if (!add_endpoint(out, words[2]))
        out->size = size;
    if (with_state && scan_hex(&cursor, &state) && state < COUNT_OF(states))
        buffer_printf(out, " %s", states[state]);
    return words[9];
}

static void parse_line(struct sockets *sockets, const char *protocol, char *line)
{
    /* Those of unix are: address, count, protocol, flags, type, state, inode, and then any path. */
    const bool is_unix = strcmp(protocol, "unix") == 0;
    const size_t wanted = is_unix ? 7 : MAX_WORDS;
    char *words[MAX_WORDS], *rest = NULL;
    for (size_t i = 0; i < wanted; i++)
        if (!(words[i] = strtok_r(i ? NULL : line, " ", &rest)))
            return;

    struct buffer text = {0};
    buffer_add_text(&text, protocol);
    const char *inode_text =
        is_unix ? words[6]
                : describe_inet(&text, words, *protocol == 't' && !sockets->omits_states);
    if (is_unix)
        buffer_printf(&text, " %s", rest && *rest ? rest : "(unnamed)");
    const char *queues = words[4];
    uint64_t inode, unsent;
    if (!scan_unsigned(&inode_text, &inode) || map_find(&sockets->descriptions, inode)) {
        buffer_free(&text);
        return;
    }
    map_put(&sockets->descriptions, inode)->pointer = buffer_text(&text);
    if (*protocol == 't' && scan_hex(&queues, &unsent) && unsent)
        map_put(&sockets->unsent, inode);
}

void sockets_parse(struct sockets *sockets, const char *protocol, char *text)
{
    for (char *line; (line = strsep(&text, "\n"));)
        parse_line(sockets, protocol, line);
}

uint64_t socket_inode(const char *name)
{
    const char *number = descriptor_type_of(name) == DESCRIPTOR_SOCKET ? strchr(name, '[') + 1 : "";
    uint64_t inode;
    return scan_unsigned(&number, &inode) ? inode : 0;
}

const char *sockets_describe(struct sockets *sockets, const char *name)
{
    static const char *const files[] = {"net/tcp", "net/tcp6", "net/udp", "net/udp6", "net/unix"};
    const uint64_t inode = socket_inode(name);
    if (!inode)
        return NULL;
    AUTO_BUFFER struct buffer text = {0};
    for (size_t i = 0; !sockets->loaded && i < COUNT_OF(files); i++)
        if (proc_read_all(proc_path(sockets->pid, 0, files[i]).text, &text))
            sockets_parse(sockets, text_base_name(files[i]), buffer_text(&text));
    sockets->loaded = true;
    return map_get(&sockets->descriptions, inode);
}
