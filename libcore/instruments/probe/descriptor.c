#include "libcore/instruments/probe/descriptor.h"

#include <fnmatch.h>

#include "libcore/base/text.h"

static const char *set_part(struct descriptor *descriptor, enum descriptor_part part,
                            const char *text, const char *end)
{
    text_copy(descriptor->parts[part], (size_t)(end - text) + 1, text);
    return end + (*end == ':');
}

bool descriptor_parse(struct descriptor *descriptor, const char *text, struct error *error)
{
    *descriptor = (struct descriptor){0};
    if (strlen(text) >= MAX_DESCRIPTOR_SIZE)
        return fail(error, ERROR_USAGE, "a descriptor has at most 1023 bytes; use a glob");
    text_copy(descriptor->text, sizeof descriptor->text, text);
    text = set_part(descriptor, IN_PROVIDER, text, strchrnul(text, ':'));
    text = set_part(descriptor, IN_MODULE, text, strchrnul(text, ':'));
    const char *last = strrchr(text, ':');
    const bool is_in_function = !last || (last > text && last[-1] == ':');
    text = set_part(descriptor, IN_FUNCTION, text, is_in_function ? strchr(text, '\0') : last);
    set_part(descriptor, IN_NAME, text, strchr(text, '\0'));
    return true;
}

bool descriptor_parse_calls(struct descriptor *descriptor, const char *text, struct error *error)
{
    AUTO_BUFFER struct buffer whole = {0};
    const char *colon = strchr(text, ':');
    const bool has_module = colon && colon[1] != ':', is_whole = text_after(text, "pid:");
    buffer_printf(&whole, "%s%s", is_whole ? "" : has_module ? "pid:" : "pid::", text);
    if (!descriptor_parse(descriptor, buffer_text(&whole), error))
        return false;
    text_copy(descriptor->text, sizeof descriptor->text, text);
    *descriptor->parts[IN_NAME] = '\0';
    descriptor->prefers_program = !has_module && !is_whole;
    return true;
}

static void reach(struct descriptor *descriptor, enum descriptor_part part)
{
    if (part > descriptor->failed_part)
        memset(descriptor->nearest, 0, sizeof descriptor->nearest);
    descriptor->failed_part = MAX(descriptor->failed_part, part);
}

static void note_failure(struct descriptor *descriptor, enum descriptor_part part, const char *text)
{
    struct near_name *nearest = descriptor->nearest;
    if (part < descriptor->failed_part || !*text || strlen(text) >= sizeof nearest->text)
        return;
    reach(descriptor, part);
    const size_t distance = text_distance(descriptor->parts[part], text);
    size_t index = 0;
    for (; index < NEAREST_NAMES && *nearest[index].text && nearest[index].distance <= distance;
         index++)
        if (strcmp(nearest[index].text, text) == 0)
            return;
    if (index == NEAREST_NAMES)
        return;
    memmove(&nearest[index + 1], &nearest[index], (NEAREST_NAMES - index - 1) * sizeof *nearest);
    nearest[index].distance = distance;
    text_copy(nearest[index].text, sizeof nearest->text, text);
}

/* Where the parameters of a C++ function begin; or its end. */
static size_t length_without_parameters(const char *name)
{
    size_t depth = 0;
    for (const char *at = strrchr(name, ')'); at && at > name; at--)
        if (!(depth += (size_t)((*at == ')') - (*at == '('))))
            return (size_t)(at - name);
    return strlen(name);
}

bool descriptor_matches(struct descriptor *descriptor, enum descriptor_part part, const char *text)
{
    const char *pattern = descriptor->parts[part], *rest = text_after(text, pattern);
    bool matches = !*pattern || (rest && (!*rest || (part == IN_MODULE && strchr(".-", *rest)))) ||
                   (strpbrk(pattern, "*?[\\") && fnmatch(pattern, text, 0) == 0);
    AUTO_FREE char *shorter =
        !matches && part == IN_FUNCTION && strchr(text, ')') ? alloc_text(text) : NULL;
    if (shorter) {
        shorter[length_without_parameters(text)] = '\0';
        matches = fnmatch(pattern, shorter, 0) == 0;
    }
    if (descriptor->seeks_near && matches && part < IN_FUNCTION)
        reach(descriptor, part + 1);
    else if (descriptor->seeks_near && !matches)
        note_failure(descriptor, part, shorter ?: text);
    return matches;
}

bool descriptor_matches_ends(struct descriptor *descriptor, struct probe *probe)
{
    probe->wants_entry = descriptor_matches(descriptor, IN_NAME, "entry");
    probe->wants_return = descriptor_matches(descriptor, IN_NAME, "return");
    return probe->wants_entry || probe->wants_return;
}

bool descriptor_fail(const struct descriptor *descriptor, struct error *error)
{
    static const char *const nouns[] = {"provider", "module", "function", "name"};
    const struct near_name *nearest = descriptor->nearest;
    AUTO_BUFFER struct buffer names = {0};
    for (size_t i = 0; i < NEAREST_NAMES && *nearest[i].text; i++)
        buffer_printf(&names, "%s%s", i ? ", " : "", nearest[i].text);
    if (!names.size)
        return fail(error, ERROR_FAILED, "no probe matches '%.200s'; probe -l lists them",
                    descriptor->text);
    return fail(error, ERROR_FAILED,
                "no probe matches '%.100s', since there is no %s '%.100s'; the nearest: %s",
                descriptor->text, nouns[descriptor->failed_part],
                descriptor->parts[descriptor->failed_part], buffer_text(&names));
}
