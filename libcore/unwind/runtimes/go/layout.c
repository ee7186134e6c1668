#include "libcore/unwind/runtimes/go/layout.h"

#include "libcore/base/varint.h"

/* In every type's descriptor, and then in a pointer's and in a structure's. */
enum { TYPE_SIZE = 0, TYPE_FLAGS = 20, TYPE_NAME = 40 };
enum { POINTER_ELEMENT = 48, STRUCT_FIELDS = 56, FIELD_COUNT = 64 };
enum { EXTRA_STAR = 2, MAX_FIELDS = 256, NAME_SIZE = 32 };

struct field_descriptor {
    uint64_t name, type, offset;
};

struct wanted_field {
    const char *name;
    uint32_t *offset; /* this or the next may be NULL */
    uint64_t *type;
};

struct type_reader {
    struct runtime_memory *memory;
    const struct go_module *module;
    uint64_t load_address;
};

/* A name is a byte of flags, a varint for its length, and its text. A long one is cut. */
static const char *read_name(const struct type_reader *reader, uint64_t address, char *name)
{
    char encoded[NAME_SIZE] = {0};
    runtime_read_cached(reader->memory, address + 1, encoded, sizeof encoded);
    struct bytes bytes = bytes_of(encoded, sizeof encoded);
    const uint64_t length = varint_take(&bytes);
    const size_t kept = MIN(length, (size_t)(bytes.end - bytes.next));
    memcpy(name, bytes.next, kept);
    name[kept] = '\0';
    return name;
}

static uint64_t linked_type(const struct type_reader *reader, size_t index)
{
    const uint64_t link =
        reader->load_address + reader->module->typelinks + index * sizeof(int32_t);
    return reader->load_address + reader->module->types +
           runtime_number(reader->memory, link, sizeof(int32_t));
}

/* A type may share its name with the pointer to it, and then lacks the star. */
static int compare_type_name(const struct type_reader *reader, uint64_t type, const char *wanted)
{
    char name[NAME_SIZE];
    const uint64_t offset = runtime_number(reader->memory, type + TYPE_NAME, sizeof(int32_t));
    const bool has_extra_star = runtime_number(reader->memory, type + TYPE_FLAGS, 1) & EXTRA_STAR;
    read_name(reader, reader->load_address + reader->module->types + offset, name);
    return strcmp(name + (has_extra_star && *name), wanted);
}

/* The typelinks are the types that have no name of their own, sorted by how they are written. */
static uint64_t find_linked_type(const struct type_reader *reader, const char *name)
{
    const struct {
        size_t count;
    } links = {reader->module->typelink_count};
    const uint64_t type = linked_type(
        reader,
        vec_partition(&links, i, compare_type_name(reader, linked_type(reader, i), name) < 0));
    return compare_type_name(reader, type, name) == 0 ? type : 0;
}

static uint64_t element_of(const struct type_reader *reader, uint64_t pointer_type)
{
    return runtime_word(reader->memory, pointer_type + POINTER_ELEMENT);
}

/* Returns the size of the structure, or 0 unless all the fields were found. */
static uint32_t read_fields(const struct type_reader *reader, uint64_t type,
                            const struct wanted_field *wanted, size_t wanted_count)
{
    const uint32_t size = (uint32_t)runtime_word(reader->memory, type + TYPE_SIZE);
    const uint64_t fields = runtime_word(reader->memory, type + STRUCT_FIELDS);
    const uint64_t count = runtime_word(reader->memory, type + FIELD_COUNT);
    uint64_t missing = (UINT64_C(1) << wanted_count) - 1;
    struct field_descriptor field;
    char name[NAME_SIZE];
    for (size_t i = 0;
         missing && i < MIN(count, (uint64_t)MAX_FIELDS) &&
         runtime_read_cached(reader->memory, fields + i * sizeof field, &field, sizeof field);
         i++) {
        /* In 1.18 the lowest bit says whether the field is embedded. */
        const uint32_t offset = (uint32_t)(field.offset >> (reader->module->version == 18));
        read_name(reader, field.name, name);
        for (size_t at = 0; at < wanted_count && offset + sizeof(uint64_t) <= size; at++) {
            if (strcmp(name, wanted[at].name) != 0)
                continue;
            missing &= ~(UINT64_C(1) << at);
            *(wanted[at].offset ?: &(uint32_t){0}) = offset;
            *(wanted[at].type ?: &(uint64_t){0}) = field.type;
        }
    }
    return missing ? 0 : size;
}

static bool read_sched(const struct type_reader *reader, uint64_t gobuf, struct go_layout *layout)
{
    const struct wanted_field fields[] = {{"sp", &layout->sched_sp},
                                          {"pc", &layout->sched_pc},
                                          {"g", &layout->sched_g},
                                          {"lr", &layout->sched_lr},
                                          {"bp", &layout->sched_bp}};
    const uint64_t size = read_fields(reader, gobuf, fields, COUNT_OF(fields));
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        *fields[i].offset += layout->g_sched;
    return size && layout->g_sched + size <= layout->g_size;
}

bool go_layout_read(struct runtime *runtime, const struct go_module *module,
                    struct go_layout *layout)
{
    const struct type_reader reader = {
        .memory = runtime->memory, .module = module, .load_address = runtime->load_address};
    uint64_t m_pointer = 0, sudog_pointer = 0, gobuf = 0;
    const struct wanted_field g_fields[] = {{"m", &layout->g_m, &m_pointer},
                                            {"sched", &layout->g_sched, &gobuf},
                                            {"syscallsp", &layout->g_syscall_sp},
                                            {"atomicstatus", &layout->g_status},
                                            {"goid", &layout->g_goid},
                                            {"waitreason", &layout->g_wait_reason},
                                            {"trackingSeq", &layout->g_tracking_seq},
                                            {"lockedm", &layout->g_locked_m},
                                            {"gopc", &layout->g_go_pc},
                                            {"startpc", &layout->g_start_pc},
                                            {"waiting", NULL, &sudog_pointer}};
    const struct wanted_field m_fields[] = {
        {"g0", &layout->m_g0},           {"procid", &layout->m_procid},
        {"curg", &layout->m_curg},       {"ncgocall", &layout->m_ncgocall},
        {"alllink", &layout->m_alllink}, {"vdsoSP", &layout->m_vdso_sp}};
    const struct wanted_field sudog_fields[] = {{"g", &layout->sudog_g},
                                                {"elem", &layout->sudog_elem}};
    *layout = (struct go_layout){0};
    layout->g_size =
        read_fields(&reader, element_of(&reader, find_linked_type(&reader, "*runtime.g")), g_fields,
                    COUNT_OF(g_fields));
    layout->m_size =
        read_fields(&reader, element_of(&reader, m_pointer), m_fields, COUNT_OF(m_fields));
    return layout->g_size >= sizeof(struct range) && layout->g_size <= MAX_G_SIZE &&
           layout->m_size && layout->m_size <= MAX_M_SIZE && read_sched(&reader, gobuf, layout) &&
           read_fields(&reader, element_of(&reader, sudog_pointer), sudog_fields,
                       COUNT_OF(sudog_fields));
}
