#include "libcore/symbol/usdt.h"

#include "libcore/base/varint.h"
#include "libcore/symbol/image_internal.h"

enum { PROBE_NOTE = 3 };

static uint64_t take_word(struct bytes *bytes, unsigned size)
{
    uint64_t word = 0;
    const char *start = bytes_take(bytes, size);
    if (start)
        memcpy(&word, start, size);
    return word;
}

static const char *take_text(struct bytes *bytes)
{
    return bytes_take(bytes, strnlen(bytes->next, (size_t)(bytes->end - bytes->next)) + 1);
}

static bool has_nop(const struct image *image, uint64_t offset)
{
    uint32_t word = 0;
    image_read(image, offset, &word, sizeof word);
    return image_machine(image) == EM_AARCH64 ? word == 0xd503201f
                                              : (uint8_t)word == 0x90 || (uint16_t)word == 0x1f0f;
}

/* A note has the address that a marker had, which tells how far the file has been moved since. */
static void add_probe(const struct image *image, struct bytes note, usdt_list *probes)
{
    const struct image_layout *layout = image_layout(image);
    const struct elf_section marker = image_section(image, ".stapsdt.base");
    const uint64_t address = take_word(&note, layout->word_size);
    const uint64_t marker_address = take_word(&note, layout->word_size);
    const uint64_t semaphore = take_word(&note, layout->word_size);
    const bool has_marker = marker_address && marker.handle;
    const uint64_t shift =
        (has_marker ? marker.header.sh_addr - marker_address : 0) - image_base(image);
    struct usdt_probe probe = {.provider = take_text(&note), .offset = address + shift};
    probe.name = take_text(&note);
    probe.arguments = take_text(&note);
    if (!note.damaged && image_file_offset(image, probe.offset, &probe.file_offset) &&
        has_nop(image, probe.offset) &&
        (!semaphore || image_file_offset(image, semaphore + shift, &probe.semaphore)))
        vec_push(probes, probe);
}

void usdt_read(const struct image *image, usdt_list *probes)
{
    static const char owner[] = "stapsdt";
    GElf_Nhdr note;
    Elf_Data *data = elf_getdata(image_section(image, ".note.stapsdt").handle, NULL);
    for (size_t at = 0, name, contents;
         data && (at = gelf_getnote(data, at, &note, &name, &contents));) {
        const char *bytes = data->d_buf;
        if (note.n_type == PROBE_NOTE && note.n_namesz == sizeof owner &&
            memcmp(bytes + name, owner, sizeof owner) == 0)
            add_probe(image, bytes_of(bytes + contents, note.n_descsz), probes);
    }
}
