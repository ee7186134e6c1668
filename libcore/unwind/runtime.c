#include "libcore/unwind/runtime.h"

#include "libcore/base/buffer.h"
#include "libcore/base/text.h"

enum { MAX_LOCATIONS = 1 << 20, MAX_LOCATION_BYTES = 128 << 20, MAX_TEXT_LENGTH = 1024 };

/* An interned location starts with this, which has no padding. Its function and its file follow. */
struct location_key {
    const struct runtime_kind *kind;
    uint32_t line, has_file;
};

void runtime_host_free(struct runtime_host *host)
{
    runtime_memory_free(&host->memory);
    intern_free(&host->locations);
    intern_free(&host->notices);
    vec_free(&host->frame_registers);
}

uint64_t runtime_find_export(const struct runtime *runtime, const char *name)
{
    uint64_t offset;
    return image_find_export(runtime->module->image, name, &offset) ? runtime->load_address + offset
                                                                    : 0;
}

const struct code_module *runtime_module_of(const struct runtime *runtime, struct frame frame)
{
    const struct code_range *range =
        vec_find(item, &runtime->code->ranges, item->module->number == frame.module);
    return range ? range->module : NULL;
}

bool runtime_owns_frame(const struct runtime *runtime, struct frame frame)
{
    if (frame.module == runtime->module->number)
        return true;
    const struct code_module *module = runtime->kind->owns_module && frame_is_in_module(frame)
                                           ? runtime_module_of(runtime, frame)
                                           : NULL;
    return module && runtime->kind->owns_module(runtime, module);
}

bool runtime_is_on_stack(const struct runtime *runtime, const struct captured_stack *native)
{
    for (size_t i = 0; i < native->depth; i++)
        if (native->frames[i].module == runtime->module->number)
            return true;
    return false;
}

void runtime_set_wait(struct runtime_wait *wait, enum runtime_wait_kind kind, const char *object,
                      uint64_t address)
{
    wait->kind = kind;
    wait->address = address;
    text_copy(wait->object, sizeof wait->object, object);
}

void runtime_notify(struct runtime *runtime, const char *text)
{
    struct runtime_host *host = runtime->host;
    const size_t count = host->notices.entries.count;
    if (intern(&host->notices, text, strlen(text)) == count)
        event_notify(host->sink, "%s", text);
}

void runtime_host_announce(const struct runtime_host *host, size_t number, struct event_sink sink)
{
    const struct location_key *key = host->locations.entries.items[number].bytes;
    const char *function = (const char *)(key + 1);
    const struct named_location location = {.function = function,
                                            .module = key->has_file ? key->kind->module_name : NULL,
                                            .file = key->has_file ? function + strlen(function) + 1
                                                                  : NULL,
                                            .line = key->line,
                                            .is_runtime = key->has_file};
    event_send(sink, (struct event){.kind = EVENT_RUNTIME_LOCATION, .location = &location});
}

/* A label has no file. */
static struct frame intern_location(struct runtime *runtime, const char *function, const char *file,
                                    unsigned line)
{
    struct intern_pool *locations = &runtime->host->locations;
    const size_t count = locations->entries.count;
    const struct location_key key = {.kind = runtime->kind, .line = line, .has_file = file != NULL};
    AUTO_BUFFER struct buffer bytes = {0};
    buffer_add(&bytes, &key, sizeof key);
    buffer_add(&bytes, function, strnlen(function, MAX_TEXT_LENGTH));
    buffer_add_char(&bytes, '\0');
    buffer_add(&bytes, file, file ? strnlen(file, MAX_TEXT_LENGTH) : 0);
    const bool is_full =
        count == MAX_LOCATIONS || runtime->host->location_bytes >= MAX_LOCATION_BYTES;
    if (is_full && !intern_has(locations, bytes.data, bytes.size)) {
        runtime_notify(runtime, "too many source lines have been seen; others are not named");
        return frame_of_pseudo(PSEUDO_RUNTIME_UNSEEN);
    }
    const uint32_t number = intern(locations, bytes.data, bytes.size);
    if (number == count) {
        runtime->host->location_bytes += bytes.size;
        runtime_host_announce(runtime->host, number, runtime->host->sink);
    }
    return (struct frame){.offset = number, .module = MODULE_RUNTIME};
}

struct frame runtime_frame(struct runtime *runtime, const char *function, const char *file,
                           unsigned line)
{
    return intern_location(runtime, function, file ?: "", line);
}

struct frame runtime_label(struct runtime *runtime, const char *text)
{
    return intern_location(runtime, text, NULL, 0);
}

bool runtime_has_frame(const struct runtime *runtime, struct frame frame)
{
    if (frame.module != MODULE_RUNTIME)
        return false;
    const struct location_key *key = runtime->host->locations.entries.items[frame.offset].bytes;
    return key->kind == runtime->kind && key->has_file;
}

const char *runtime_frame_function(const struct runtime *runtime, struct frame frame)
{
    if (!runtime_has_frame(runtime, frame))
        return "";
    const struct location_key *key = runtime->host->locations.entries.items[frame.offset].bytes;
    return (const char *)(key + 1);
}
