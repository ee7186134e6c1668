#include "libcore/instruments/heap/allocator.h"

#include <unistd.h>

#include "libcore/base/parse.h"
#include "libcore/base/text.h"

enum { LARGEST_GLIBC = 16 << 20 };

/* From the banner that libc prints when it is run; 0 if that is not found. */
static unsigned read_minor_version(const struct image *image)
{
    static const char words[] = "release version 2.";
    const struct image_layout *layout = image_layout(image);
    AUTO_BUFFER struct buffer bytes = {0};
    uint64_t minor = 0;
    for (size_t i = layout->count; i-- > 0 && !minor;) {
        const struct segment *segment = &layout->segments[i];
        const size_t size = MIN(segment->file_size, (uint64_t)LARGEST_GLIBC);
        bytes.size = 0;
        bytes.size = image_read(image, segment->address - image_base(image),
                                buffer_reserve(&bytes, size), size);
        const char *found = memmem(buffer_text(&bytes), bytes.size, words, strlen(words));
        if (found)
            scan_unsigned(&(const char *){found + strlen(words)}, &minor);
    }
    return (unsigned)minor;
}

static bool exports(const struct placed_image *placed, const char *symbol)
{
    return image_find_export(placed->module->image, symbol, &(uint64_t){0});
}

/* The first to be loaded lies highest, should dlmopen have brought in another. */
static const struct placed_image *find_libc(const struct module_map *module_map)
{
    for (size_t i = module_map->images.count; i-- > 0;) {
        const struct placed_image *placed = &module_map->images.items[i];
        if (module_is_libc(&placed->module->module) && exports(placed, "gnu_get_libc_version"))
            return placed;
    }
    return NULL;
}

static bool has_musl(const struct module_map *module_map)
{
    return vec_any(placed, &module_map->images,
                   exports(placed, "__dls2b") ||
                       text_after(text_base_name(placed->module->module.path), "ld-musl-"));
}

uint64_t allocator_find_log_export(const struct module_map *module_map, const char *symbol)
{
    uint64_t address = 0, offset;
    vec_each (placed, &module_map->images)
        if (strcmp(text_base_name(placed->module->module.path), ALLOC_LOG_LIBRARY) == 0 &&
            image_find_export(placed->module->image, symbol, &offset))
            address = placed->range.start + offset;
    return address;
}

const struct placed_image *allocator_find_glibc(const struct module_map *module_map,
                                                struct glibc *glibc, struct error *error)
{
    const struct placed_image *libc = find_libc(module_map);
    const struct image *image = libc ? libc->module->image : NULL;
    glibc->minor_version = image ? read_minor_version(image) : 0;
    if (!image) {
        error_set(error, ERROR_UNFIT, "%s",
                  has_musl(module_map)
                      ? "its C library is musl, and only glibc's malloc can be read"
                      : "it has no shared glibc that can be read");
    } else if (image_layout(image)->word_size != sizeof(uint64_t)) {
        error_set(error, ERROR_UNFIT, "it is a 32-bit program");
    } else if (glibc->minor_version < OLDEST_GLIBC || glibc->minor_version > NEWEST_GLIBC) {
        error_set(error, ERROR_UNFIT, "it has glibc 2.%u, and only 2.%d to 2.%d can be read",
                  glibc->minor_version, OLDEST_GLIBC, NEWEST_GLIBC);
    } else {
        const struct segment *last = &image_layout(image)->segments[image_layout(image)->count - 1];
        const uint64_t size = MIN(last->memory_size, (uint64_t)LARGEST_GLIBC);
        glibc->data = (struct range){libc->range.end - size, libc->range.end};
        glibc->quarantine = allocator_find_log_export(module_map, QUARANTINE_SYMBOL);
        return libc;
    }
    return NULL;
}

const char *allocator_other_remedy(const struct module_map *module_map)
{
    const struct placed_image *libc = find_libc(module_map);
    if (!libc)
        return "link it dynamically with glibc, or see vmmap";
    if (image_layout(libc->module->image)->word_size != sizeof(uint64_t))
        return "build it for 64 bits, or see vmmap";
    if (read_minor_version(libc->module->image) < OLDEST_LOGGED_GLIBC)
        return "run it on a newer glibc, or see vmmap";
    vec_each (placed, &module_map->images)
        if (placed != libc && image_layout(placed->module->image)->has_loader &&
            exports(placed, "malloc"))
            return "link its allocator dynamically, or see vmmap";
    return NULL;
}

/* The loader makes this part of a module read-only once it has relocated the module. */
static bool has_writable_relro(const struct placed_image *placed, const struct region_map *regions)
{
    const struct image *image = placed->module->image;
    const struct image_layout *layout = image_layout(image);
    const uint64_t end = page_start(layout->relro_end, (uint64_t)getpagesize());
    const struct region *region =
        region_map_find(regions, placed->range.start + end - 1 - image_base(image));
    return end > layout->relro_start &&
           (!region || region->protection & PROTECT_WRITE || !(region->protection & PROTECT_READ));
}

/* glibc's loader relocates itself after libc. A program may unprotect its own tables later on. */
bool allocator_is_loading(const struct module_map *module_map, const struct region_map *regions)
{
    bool is_any_pending = false;
    vec_each (placed, &module_map->images) {
        if (has_writable_relro(placed, regions))
            is_any_pending |= image_layout(placed->module->image)->has_loader;
        else if (exports(placed, "_rtld_global"))
            return false;
    }
    return is_any_pending;
}

/* libc calls malloc through a table that the loader fills, like everybody else. */
static bool calls_own_malloc(const struct placed_image *libc, const struct memory *memory)
{
    const struct image_layout *layout = image_layout(libc->module->image);
    const size_t size = MIN(layout->relro_end - layout->relro_start, (uint64_t)LARGEST_GLIBC);
    AUTO_FREE char *bytes = alloc_bytes(size);
    uint64_t address = 0;
    image_find_export(libc->module->image, "malloc", &address);
    address += libc->range.start;
    return memory->read(memory->context,
                        libc->range.start + layout->relro_start - image_base(libc->module->image),
                        bytes, size) &&
           memmem(bytes, size, &address, sizeof address);
}

bool allocator_check(const struct module_map *module_map, const struct placed_image *libc,
                     const struct memory *memory, struct error *error)
{
    if (calls_own_malloc(libc, memory))
        return true;
    vec_each (placed, &module_map->images) {
        const char *name = text_base_name(placed->module->module.path);
        if (!module_is_libc(&placed->module->module) && !text_after(name, "ld-") &&
            strcmp(name, ALLOC_LOG_LIBRARY) != 0 && exports(placed, "malloc"))
            return fail(error, ERROR_UNFIT, "its malloc is that of %s, not glibc's", name);
    }
    return true;
}
