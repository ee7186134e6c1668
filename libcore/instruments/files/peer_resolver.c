#include "libcore/instruments/files/peer_resolver.h"

#include <errno.h>

#include "libcore/base/worker.h"

#define SCAN_LIFE_NS (10 * SECOND_NS)
#define SCAN_TIMEOUT_NS (20 * MILLISECOND_NS)

enum { SCAN_REST_FACTOR = 20, MAX_PIPE_TEXTS = 4096 };

void peer_resolver_init(struct peer_resolver *resolver, const pid_list *ours)
{
    *resolver = (struct peer_resolver){
        .ours = ours,
        .socket_budget = {.percent = 5, .burst_ns = 100 * MILLISECOND_NS, .is_cpu_time = true}};
}

static bool changes_socket(const struct syscall *call)
{
    return call->traits & CALL_NETWORK &&
           (syscall_is(call, "connect") || syscall_is(call, "bind") || syscall_is(call, "listen"));
}

void peer_resolver_note(struct peer_resolver *resolver, const struct raw_call *raw)
{
    const struct syscall *call = syscall_find(raw->id);
    const int64_t ended_ns = raw->time_ns + MAX(raw->elapsed_ns, 0);
    if (call->traits & CALL_EXECUTES)
        resolver->executed_ns = ended_ns;
    else if (changes_socket(call))
        resolver->sockets_changed_ns = ended_ns;
}

static const char *find_socket(struct peer_resolver *resolver, const struct raw_call *raw,
                               const char *name)
{
    struct sockets *sockets = &resolver->sockets;
    const bool is_fresh =
        sockets->loaded && resolver->sockets_read_ns > resolver->sockets_changed_ns;
    const char *text = is_fresh ? sockets_describe(sockets, name) : NULL;
    if (text ||
        (is_fresh && sockets->pid == raw->pid && resolver->sockets_read_ns > raw->time_ns) ||
        !time_budget_begin(&resolver->socket_budget))
        return text;
    sockets_free(sockets);
    *sockets = (struct sockets){.pid = raw->pid, .omits_states = true};
    resolver->sockets_read_ns = clock_now_ns();
    text = sockets_describe(sockets, name);
    time_budget_end(&resolver->socket_budget);
    return text;
}

static void scan(void *data)
{
    struct pipe_scan *pipes = data;
    pipes->began_ns = clock_now_ns();
    holders_read(&pipes->index);
    pipes->ended_ns = clock_now_ns();
}

static void collect_scan(struct peer_resolver *resolver, int64_t deadline_ns)
{
    struct pipe_scan fresh;
    if (!resolver->scanner ||
        !worker_call_end(resolver->scanner, &fresh, sizeof fresh, deadline_ns))
        return;
    resolver->scanner = NULL;
    holder_index_free(&resolver->pipes.index);
    map_free_with(&resolver->pipe_texts, free);
    resolver->pipes = fresh;
}

static void renew_scan(struct peer_resolver *resolver)
{
    const struct pipe_scan *last = &resolver->pipes;
    const int64_t now_ns = clock_now_ns();
    if (resolver->scanner ||
        now_ns < last->ended_ns + (last->ended_ns - last->began_ns) * SCAN_REST_FACTOR)
        return;
    resolver->scanner = worker_call_begin(scan, &(struct pipe_scan){0}, sizeof(struct pipe_scan));
    collect_scan(resolver, now_ns + SCAN_TIMEOUT_NS);
}

/* Names the caller if it is a holder, or else the youngest. Returns how many there are. */
static size_t add_end(struct peer_resolver *resolver, struct buffer *out,
                      const struct raw_call *raw, const char *name, enum file_use use)
{
    AUTO_VEC pid_list pids = {0};
    pid_t named = 0;
    size_t count = 0;
    char process[TASK_NAME_SIZE];
    holders_of_file(&resolver->pipes.index, name, use, NULL, &pids);
    vec_each (pid, &pids) {
        if (pid_list_has(resolver->ours, *pid))
            continue;
        named = count && named == raw->pid ? named : *pid;
        count++;
    }
    if (count && proc_read_name(named, 0, process))
        buffer_printf(out, count > 1 ? "%d (%s)+%zu" : "%d (%s)", named, process, count - 1);
    else
        buffer_add_char(out, '?');
    return count;
}

static const char *describe_pipe(struct peer_resolver *resolver, const struct raw_call *raw,
                                 const char *name)
{
    const uint64_t key = hash_mix(hash_bytes(name, strlen(name)), (uint64_t)raw->pid);
    const union map_value *known = map_find(&resolver->pipe_texts, key);
    if (known || !resolver->pipes.ended_ns)
        return known ? known->pointer : NULL;
    if (resolver->pipe_texts.count >= MAX_PIPE_TEXTS)
        map_free_with(&resolver->pipe_texts, free);

    struct buffer text = {0};
    size_t holders = add_end(resolver, &text, raw, name, USE_WRITE);
    buffer_add_text(&text, " -> ");
    holders += add_end(resolver, &text, raw, name, USE_READ);
    buffer_text(&text);
    if (!holders)
        buffer_free(&text);
    return map_put(&resolver->pipe_texts, key)->pointer = text.data;
}

static const char *find_pipe(struct peer_resolver *resolver, const struct raw_call *raw,
                             const char *name)
{
    collect_scan(resolver, 0);
    const int64_t scanned_ns = resolver->pipes.began_ns;
    if (raw->time_ns > scanned_ns &&
        (resolver->executed_ns > scanned_ns || raw->time_ns > scanned_ns + SCAN_LIFE_NS ||
         !describe_pipe(resolver, raw, name)))
        renew_scan(resolver);
    return describe_pipe(resolver, raw, name);
}

void peer_resolver_complete(struct peer_resolver *resolver, const struct raw_call *raw,
                            struct file_call *call)
{
    /* Any ends that the socket has by now are those of a later attempt. */
    if (file_call_errno(call) && raw->result != -EINPROGRESS &&
        changes_socket(syscall_find(raw->id)))
        return;
    for (size_t i = 0; i < SYSCALL_OPERANDS; i++) {
        struct call_path *path = &call->paths[i];
        const char *text = NULL;
        if (!path->by_descriptor || path->endpoints)
            continue;
        const enum descriptor_type type = descriptor_type_of(path->text);
        if (type == DESCRIPTOR_PIPE)
            text = find_pipe(resolver, raw, path->text);
        else if (type == DESCRIPTOR_SOCKET && !call->address)
            text = find_socket(resolver, raw, path->text);
        if (!text)
            continue;
        /* The next look may replace the tables. */
        resolver->texts[i].size = 0;
        buffer_add_text(&resolver->texts[i], text);
        path->endpoints = buffer_text(&resolver->texts[i]);
    }
}
