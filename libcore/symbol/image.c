#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libcore/base/buffer.h"
#include "libcore/base/shortage.h"
#include "libcore/base/text.h"
#include "libcore/symbol/go_table.h"
#include "libcore/symbol/image_internal.h"

struct image {
    int fd;
    Elf *elf;
    struct image_layout layout;
    char build_id[BUILD_ID_TEXT_SIZE];

    /* The rest is read when it is first needed. */
    bool tried_dwarf, tried_eh_frame, tried_debug_frame, tried_functions, tried_go_table;
    Dwarf *dwarf;
    Dwarf_CFI *eh_frame, *debug_frame;
    extent_list functions;
    struct go_table *go_table;
};

/* libelf allocates what a file claims, and a sparse or compressed file can claim any size. */
static bool is_plausible_size(int fd, uint64_t size)
{
    enum { BLOCK_SIZE = 512, MOST_GROWTH = 100, ALWAYS = 16 << 20 };
    struct stat status;
    return fstat(fd, &status) == 0 &&
           MAX(size, (uint64_t)status.st_size) <=
               ALWAYS + (uint64_t)status.st_blocks * BLOCK_SIZE * MOST_GROWTH;
}

static void start_libelf(void)
{
    elf_version(EV_CURRENT);
}

static void note_segment(struct image *image, const GElf_Phdr *header)
{
    struct image_layout *layout = &image->layout;
    if (header->p_type == PT_GNU_RELRO) {
        layout->relro_start = header->p_vaddr;
        layout->relro_end = header->p_vaddr + header->p_memsz;
    } else if (header->p_type == PT_INTERP) {
        layout->has_loader = true;
    } else if (header->p_type == PT_LOAD && layout->count < MAX_SEGMENTS) {
        layout->segments[layout->count++] = (struct segment){
            .address = header->p_vaddr,
            .file_offset = header->p_offset,
            .file_size = header->p_filesz,
            .memory_size = header->p_memsz,
            .protection = (header->p_flags & PF_R ? PROTECT_READ : 0) |
                          (header->p_flags & PF_W ? PROTECT_WRITE : 0) |
                          (header->p_flags & PF_X ? PROTECT_EXECUTE : 0),
        };
    }
}

static bool read_layout(struct image *image)
{
    size_t count;
    if (elf_kind(image->elf) != ELF_K_ELF || elf_getphdrnum(image->elf, &count) < 0)
        return false;
    image->layout.word_size = gelf_getclass(image->elf) == ELFCLASS32 ? 4 : 8;
    GElf_Phdr header;
    for (size_t i = 0; i < count && gelf_getphdr(image->elf, (int)i, &header); i++)
        note_segment(image, &header);
    /* What dwz shares between debug files has no segments. */
    return image->layout.count || count == 0;
}

static void read_build_id(struct image *image)
{
    const void *bytes;
    const ssize_t size = dwelf_elf_gnu_build_id(image->elf, &bytes);
    AUTO_BUFFER struct buffer text = {0};
    for (ssize_t i = 0; i < size && size * 2 < BUILD_ID_TEXT_SIZE; i++)
        buffer_add_hex(&text, ((const uint8_t *)bytes)[i], 2);
    text_copy(image->build_id, sizeof image->build_id, buffer_text(&text));
}

struct image *image_open(int fd)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (fd < 0)
        return NULL;
    pthread_once(&once, start_libelf);
    struct image *image =
        NEW(struct image, .fd = fd,
            .elf = is_plausible_size(fd, 0) ? elf_begin(fd, ELF_C_READ, NULL) : NULL);
    if (!image->elf || !read_layout(image)) {
        image_close(image);
        return NULL;
    }
    read_build_id(image);
    return image;
}

struct image *image_open_path(const char *path)
{
    return image_open(shortage_check(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)));
}

void image_close(struct image *image)
{
    if (!image)
        return;
    dwarf_cfi_end(image->eh_frame);
    dwarf_end(image->dwarf);
    vec_free(&image->functions);
    go_table_close(image->go_table);
    elf_end(image->elf);
    close_fd(&image->fd);
    free(image);
}

int image_fd(const struct image *image)
{
    return image->fd;
}

const struct image_layout *image_layout(const struct image *image)
{
    return &image->layout;
}

const char *image_build_id(const struct image *image)
{
    return image->build_id;
}

Elf *image_elf(const struct image *image)
{
    return image->elf;
}

uint64_t image_base(const struct image *image)
{
    return image->layout.segments[0].address - image->layout.segments[0].file_offset;
}

uint64_t image_entry(const struct image *image)
{
    GElf_Ehdr header;
    return gelf_getehdr(image->elf, &header) && header.e_entry ? header.e_entry - image_base(image)
                                                               : 0;
}

uint64_t image_extent(const struct image *image)
{
    const struct segment *last = &image->layout.segments[MAX(image->layout.count, 1U) - 1];
    return last->address + last->memory_size - image_base(image);
}

bool image_code_offset(const struct image *image, uint64_t file_offset, uint64_t *offset)
{
    /* A mapping starts on a page, and so may start a little before its segment. */
    const uint64_t page_mask = (uint64_t)getpagesize() - 1;
    for (size_t i = 0; i < image->layout.count; i++) {
        const struct segment *segment = &image->layout.segments[i];
        if (segment->protection & PROTECT_EXECUTE &&
            file_offset >= (segment->file_offset & ~page_mask) &&
            file_offset < segment->file_offset + segment->file_size) {
            *offset = segment->address + (file_offset - segment->file_offset) - image_base(image);
            return true;
        }
    }
    return false;
}

/* How many bytes a segment has in the file from this frame offset on, and where. */
static uint64_t bytes_in_file(const struct image *image, uint64_t offset, uint64_t *file_offset)
{
    for (size_t i = 0; i < image->layout.count; i++) {
        const struct segment *segment = &image->layout.segments[i];
        const uint64_t inside = image_base(image) + offset - segment->address;
        *file_offset = segment->file_offset + inside;
        if (inside < segment->file_size)
            return segment->file_size - inside;
    }
    return 0;
}

bool image_file_offset(const struct image *image, uint64_t offset, uint64_t *file_offset)
{
    return bytes_in_file(image, offset, file_offset);
}

size_t image_count_mappings(const struct image *image, uint64_t file_offset, bool are_writable)
{
    const uint64_t page_size = (uint64_t)getpagesize(), page = file_offset / page_size;
    size_t count = 0;
    for (size_t i = 0; i < image->layout.count; i++) {
        const struct segment *segment = &image->layout.segments[i];
        count += (bool)(segment->protection & PROTECT_WRITE) == are_writable &&
                 page >= segment->file_offset / page_size &&
                 page * page_size < segment->file_offset + segment->file_size;
    }
    return count;
}

size_t image_read(const struct image *image, uint64_t offset, void *out, size_t size)
{
    uint64_t file_offset;
    const uint64_t room = bytes_in_file(image, offset, &file_offset);
    return room ? (size_t)MAX(pread(image->fd, out, MIN(size, room), (off_t)file_offset), 0) : 0;
}

bool image_next_section(const struct image *image, struct elf_section *section)
{
    size_t names = 0;
    elf_getshdrstrndx(image->elf, &names);
    while ((section->handle = elf_nextscn(image->elf, section->handle))) {
        if (gelf_getshdr(section->handle, &section->header)) {
            section->name = elf_strptr(image->elf, names, section->header.sh_name) ?: "";
            return true;
        }
    }
    return false;
}

struct elf_section image_section(const struct image *image, const char *name)
{
    struct elf_section section = {0};
    while (image_next_section(image, &section) &&
           (strcmp(section.name, name) != 0 || section.header.sh_type == SHT_NOBITS))
        continue;
    return section;
}

bool image_find_section(const struct image *image, const char *name, uint64_t *offset)
{
    const struct elf_section section = image_section(image, name);
    *offset = section.header.sh_addr - image_base(image);
    return section.handle;
}

/* Goes through the dynamic symbols. elf_strptr() would take most of the time, checking each name.
 */
struct dynamic_symbols {
    Elf_Data *symbols, *names;
    int next;
    GElf_Sym symbol;
};

static struct dynamic_symbols list_dynamic(const struct image *image)
{
    const struct elf_section section = image_section(image, ".dynsym");
    Elf_Data *names = elf_getdata(elf_getscn(image->elf, section.header.sh_link), NULL);
    const bool is_sound =
        names && names->d_buf && names->d_size && !((const char *)names->d_buf)[names->d_size - 1];
    return (struct dynamic_symbols){.symbols = is_sound ? elf_getdata(section.handle, NULL) : NULL,
                                    .names = names};
}

/* The name of the next that is defined, or of the next that is not; NULL after the last. */
static const char *next_dynamic(struct dynamic_symbols *list, bool is_defined)
{
    while (list->symbols && gelf_getsym(list->symbols, list->next++, &list->symbol))
        if ((list->symbol.st_shndx != SHN_UNDEF) == is_defined &&
            list->symbol.st_name < list->names->d_size)
            return (const char *)list->names->d_buf + list->symbol.st_name;
    return NULL;
}

static bool find_dynamic(const struct image *image, const char *name, bool is_defined,
                         uint64_t *offset)
{
    struct dynamic_symbols list = list_dynamic(image);
    for (const char *next; (next = next_dynamic(&list, is_defined));) {
        if (strcmp(next, name) == 0) {
            *offset = list.symbol.st_value - image_base(image);
            return true;
        }
    }
    return false;
}

bool image_find_export(const struct image *image, const char *name, uint64_t *offset)
{
    return find_dynamic(image, name, true, offset);
}

void image_list_exports(const struct image *image, const char *prefix,
                        void (*visit)(void *context, const char *name, uint64_t offset),
                        void *context)
{
    struct dynamic_symbols list = list_dynamic(image);
    for (const char *name; (name = next_dynamic(&list, true));) {
        const char *rest = text_after(name, prefix);
        if (rest)
            visit(context, rest, list.symbol.st_value - image_base(image));
    }
}

bool image_imports(const struct image *image, const char *name)
{
    return find_dynamic(image, name, false, &(uint64_t){0});
}

bool image_loader(const struct image *image, char *path, size_t capacity)
{
    GElf_Phdr header;
    memset(path, 0, capacity);
    for (int i = 0; gelf_getphdr(image->elf, i, &header); i++)
        if (header.p_type == PT_INTERP)
            return pread(image->fd, path, MIN(header.p_filesz, capacity - 1),
                         (off_t)header.p_offset) > 0;
    return false;
}

bool image_is_static_musl(const struct image *image)
{
    GElf_Ehdr file;
    return !image->layout.has_loader && gelf_getehdr(image->elf, &file) && file.e_entry &&
           image_section(image, ".init").handle && !image_section(image, ".note.ABI-tag").handle &&
           !image_section(image, ".gnu.version").handle;
}

bool image_is_of_go(const struct image *image)
{
    for (struct elf_section section = {0}; image_next_section(image, &section);)
        if (strcmp(section.name, ".go.buildinfo") == 0)
            return true;
    return false;
}

struct go_table *image_go_table(struct image *image)
{
    if (!image->tried_go_table)
        image->go_table = go_table_open(image);
    image->tried_go_table = true;
    return image->go_table;
}

/* Thread-local bss has addresses, but takes no room there. */
const char *image_section_at(const struct image *image, uint64_t offset)
{
    for (struct elf_section section = {0}; image_next_section(image, &section);) {
        const GElf_Shdr *header = &section.header;
        if (header->sh_flags & SHF_ALLOC &&
            !(header->sh_flags & SHF_TLS && header->sh_type == SHT_NOBITS) &&
            image_base(image) + offset - header->sh_addr < header->sh_size)
            return *section.name ? section.name : NULL;
    }
    return NULL;
}

/* A compressed section says so in its flags or, in GNU's older way, in its first bytes. */
static uint64_t unpacked_size(const struct image *image, const GElf_Shdr *header)
{
    static const char magic[4] = "ZLIB";
    union {
        Elf32_Chdr narrow;
        Elf64_Chdr wide;
        char bytes[sizeof(Elf64_Chdr)];
    } start = {0};
    uint64_t size;
    if (header->sh_type == SHT_NOBITS ||
        pread(image->fd, &start, sizeof start, (off_t)header->sh_offset) < 0)
        return 0;
    if (header->sh_flags & SHF_COMPRESSED)
        return image->layout.word_size == sizeof(uint32_t) ? start.narrow.ch_size
                                                           : start.wide.ch_size;
    memcpy(&size, start.bytes + sizeof magic, sizeof size);
    return memcmp(start.bytes, magic, sizeof magic) == 0 ? be64toh(size) : header->sh_size;
}

static bool has_plausible_sections(const struct image *image)
{
    uint64_t total = 0;
    for (struct elf_section section = {0}; image_next_section(image, &section);)
        if (!(section.header.sh_flags & SHF_ALLOC) &&
            __builtin_add_overflow(total, unpacked_size(image, &section.header), &total))
            return false;
    return is_plausible_size(image->fd, total);
}

/* libdw before 0.189 reads on past a table whose last string has no NUL. We change only a copy. */
static void end_strings(const struct image *image)
{
    for (struct elf_section section = {0}; image_next_section(image, &section);) {
        const char *name = section.name;
        const bool has_strings = (strstr(name, "debug_str") || strstr(name, "debug_line_str")) &&
                                 !strstr(name, "offsets");
        const Elf_Data *data = has_strings ? elf_getdata(section.handle, NULL) : NULL;
        if (data && data->d_buf && data->d_size)
            ((char *)data->d_buf)[data->d_size - 1] = '\0';
    }
}

Dwarf *image_dwarf(struct image *image)
{
    if (!image->tried_dwarf && has_plausible_sections(image) &&
        (image->dwarf = dwarf_begin_elf(image->elf, DWARF_C_READ, NULL)))
        end_strings(image);
    image->tried_dwarf = true;
    return image->dwarf;
}

/* To have it, libdw unpacks all the debug sections. */
static Dwarf_CFI *debug_frame_of(struct image *image)
{
    if (!image->tried_debug_frame && image_section(image, ".debug_frame").handle)
        image->debug_frame = dwarf_getcfi(image_dwarf(image));
    image->tried_debug_frame = true;
    return image->debug_frame;
}

Dwarf_Frame *image_frame(struct image *image, uint64_t offset)
{
    if (!image->tried_eh_frame)
        image->eh_frame = dwarf_getcfi_elf(image->elf);
    image->tried_eh_frame = true;
    Dwarf_Frame *frame;
    const uint64_t address = image_base(image) + offset;
    if (dwarf_cfi_addrframe(image->eh_frame, address, &frame) == 0 ||
        dwarf_cfi_addrframe(debug_frame_of(image), address, &frame) == 0)
        return frame;
    return NULL;
}

unsigned image_machine(const struct image *image)
{
    GElf_Ehdr file;
    for (struct elf_section section = {0}; image_next_section(image, &section);)
        if (section.header.sh_flags & SHF_EXECINSTR && section.header.sh_type == SHT_NOBITS)
            return EM_NONE;
    return gelf_getehdr(image->elf, &file) ? file.e_machine : EM_NONE;
}

int code_extent_compare(const void *left, const void *right)
{
    return COMPARE(((const struct code_extent *)left)->start,
                   ((const struct code_extent *)right)->start);
}

/*
 * libdw does not decode an FDE's range. Compilers write it as a 4-byte relative start and a 4-byte
 * size. Any other encoding gives a start that has no rule, which image_function_at() refuses.
 */
static void read_functions(struct image *image)
{
    const struct elf_section section = image_section(image, ".eh_frame");
    Elf_Data *data = section.handle ? elf_rawdata(section.handle, NULL) : NULL;
    const unsigned char *identity = (const unsigned char *)elf_getident(image->elf, NULL);
    Dwarf_CFI_Entry entry;
    struct {
        int32_t distance;
        uint32_t size;
    } range;
    for (Dwarf_Off offset = 0;
         data && dwarf_next_cfi(identity, data, true, offset, &offset, &entry) == 0;) {
        if (dwarf_cfi_cie_p(&entry) || entry.fde.end - entry.fde.start < (ptrdiff_t)sizeof range)
            continue;
        memcpy(&range, entry.fde.start, sizeof range);
        const uint64_t address =
            section.header.sh_addr + (uint64_t)(entry.fde.start - (const uint8_t *)data->d_buf);
        vec_push(&image->functions,
                 (struct code_extent){
                     address + (uint64_t)(int64_t)range.distance - image_base(image), range.size});
    }
    vec_sort(&image->functions, code_extent_compare);
}

static bool has_frame(struct image *image, uint64_t offset)
{
    AUTO_FREE Dwarf_Frame *frame = image_frame(image, offset);
    return frame;
}

const extent_list *image_functions(struct image *image)
{
    if (!image->tried_functions)
        read_functions(image);
    image->tried_functions = true;
    return &image->functions;
}

const struct code_extent *image_function_at(struct image *image, uint64_t offset)
{
    const extent_list *functions = image_functions(image);
    const size_t after = vec_partition(functions, i, functions->items[i].start <= offset);
    /* Code between functions must not be charged to the one before. */
    return after && has_frame(image, offset) && has_frame(image, functions->items[after - 1].start)
               ? &functions->items[after - 1]
               : NULL;
}
