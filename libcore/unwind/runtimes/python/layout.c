#include "libcore/unwind/runtimes/python/layout.h"

#include <string.h>

enum { FIELD_COUNT = sizeof(struct python_layout) / sizeof(uint32_t) };
enum { RELEASE_LEVEL_BITS = 0xf0, RELEASE_CANDIDATE = 0xc0 };

static const struct known_version {
    unsigned minor;
    bool is_free_threaded;
    struct python_layout layout;
    struct python_layout described_at; /* where in _Py_DebugOffsets a field's offset is, or 0 */
} known_versions[] = {
#include "libcore/unwind/runtimes/python/layouts.inc"
};

/* The start of _Py_DebugOffsets, which no version changes. */
struct debug_offsets {
    char cookie[8];
    uint64_t version, free_threaded;
    uint64_t rest[125];
};

static bool exports(const struct image *image, const char *name)
{
    return image_find_export(image, name, &(uint64_t){0});
}

static bool read_export(const struct image *image, const char *name, void *out, size_t size)
{
    uint64_t offset;
    return image_find_export(image, name, &offset) && image_read(image, offset, out, size) == size;
}

/* Before 3.11 no variable has it. Each version has added functions, though. 0 is older still. */
static uint32_t find_version(const struct image *image)
{
    uint32_t version;
    return read_export(image, "Py_Version", &version, sizeof version) ? version
           : exports(image, "Py_NewRef")                              ? PYTHON_VERSION(10, 0)
           : exports(image, "PyFrame_GetCode")                        ? PYTHON_VERSION(9, 0)
           : exports(image, "Py_BytesMain")                           ? PYTHON_VERSION(8, 0)
                                                                      : 0;
}

static void apply_description(const struct debug_offsets *offsets,
                              const struct python_layout *described_at,
                              struct python_layout *layout)
{
    uint32_t places[FIELD_COUNT], fields[FIELD_COUNT];
    memcpy(places, described_at, sizeof places);
    memcpy(fields, layout, sizeof fields);
    for (size_t i = 0; i < FIELD_COUNT; i++)
        if (places[i])
            memcpy(&fields[i], (const char *)offsets + places[i], sizeof fields[i]);
    memcpy(layout, fields, sizeof fields);
}

/* Layouts still change between betas. Up to 3.12, Py_TRACE_REFS makes each object larger. */
static bool is_release_build(const struct image *image, uint32_t version)
{
    return (version < PYTHON_VERSION(11, 0) ||
            (version & RELEASE_LEVEL_BITS) >= RELEASE_CANDIDATE) &&
           (version >= PYTHON_VERSION(13, 0) || !exports(image, "_Py_ForgetReference")) &&
           exports(image, "_PyRuntime");
}

bool python_find_layout(const struct image *image, uint32_t *version, struct python_layout *layout,
                        struct error *error)
{
    struct debug_offsets offsets = {0};
    *version = find_version(image);
    if (!*version)
        return fail(error, ERROR_UNFIT, "Python before 3.8 is not known, so its frames are native");
    const unsigned major = *version >> 24, minor = *version >> 16 & UINT8_MAX;
    const bool is_sound =
        major == 3 && is_release_build(image, *version) &&
        (minor < 13 || (read_export(image, "_PyRuntime", &offsets, sizeof offsets) &&
                        memcmp(offsets.cookie, "xdebugpy", sizeof offsets.cookie) == 0));
    for (size_t i = 0; i < COUNT_OF(known_versions); i++) {
        const struct known_version *known = &known_versions[i];
        if (known->minor != minor || known->is_free_threaded != (offsets.free_threaded != 0))
            continue;
        if (!is_sound)
            return fail(error, ERROR_UNFIT,
                        "this build of Python %u.%u is not known, so its frames are native", major,
                        minor);
        *layout = known->layout;
        apply_description(&offsets, &known->described_at, layout);
        return true;
    }
    return fail(error, ERROR_UNFIT, "Python %u.%u is not known, so its frames are native", major,
                minor);
}
