/* HotSpot's compressed streams, line tables, prologues and epilogues. */

#include "libcore/unwind/runtimes/java/compressed_stream.h"
#include "libcore/unwind/runtimes/java/partial_frames.h"
#include "tests/unit/unit.h"

static void add_number(struct buffer *out, uint32_t number, bool excludes_zero)
{
    const uint32_t low_count = 192U - excludes_zero;
    for (int i = 0; i < 4 && number >= low_count; i++) {
        number -= low_count;
        buffer_add_char(out, (char)(192 + number % 64));
        number /= 64;
    }
    buffer_add_char(out, (char)(number + excludes_zero));
}

static struct compressed_stream stream_of(const struct buffer *bytes, bool excludes_zero)
{
    return (struct compressed_stream){.bytes = bytes_of(bytes->data, bytes->size),
                                      .excludes_zero = excludes_zero};
}

TEST(numbers_of_every_length_are_read_back)
{
    for (int round = 0; round < 20000; round++) {
        const bool excludes_zero = round % 2;
        const uint32_t number = (uint32_t)(random_below(UINT64_C(1) << 32) >> random_below(32));
        AUTO_BUFFER struct buffer bytes = {0};
        add_number(&bytes, number, excludes_zero);
        struct compressed_stream stream = stream_of(&bytes, excludes_zero);
        assert_int_equal(compressed_stream_read(&stream), number);
        assert_true(stream.bytes.next == stream.bytes.end && !stream.bytes.damaged);
        bytes.size--;
        stream = stream_of(&bytes, excludes_zero);
        compressed_stream_read(&stream);
        assert_true(stream.bytes.damaged);
    }
}

static void add_line(struct buffer *out, int bci_step, int line_step, bool excludes_zero)
{
    const int byte = bci_step * 8 + line_step;
    if (line_step >= 0 && line_step < 8 && byte > 0 && byte < 0xff) {
        buffer_add_char(out, (char)byte);
        return;
    }
    buffer_add_char(out, (char)0xff);
    add_number(out, (uint32_t)(2 * bci_step), excludes_zero);
    add_number(out, (uint32_t)(line_step < 0 ? -2 * line_step - 1 : 2 * line_step), excludes_zero);
}

TEST(each_bytecode_has_the_line_of_its_entry)
{
    enum { ENTRIES = 12, LONGEST = 40 };
    for (int round = 0; round < 500; round++) {
        const bool excludes_zero = round % 2;
        AUTO_BUFFER struct buffer table = {0};
        AUTO_BUFFER struct buffer damaged = {0};
        int lines[ENTRIES * LONGEST], size = 0;
        for (int i = 0, length = 0, line = 0; i < ENTRIES; i++) {
            const int next = random_below(3) ? line + 1 : 1 + (int)random_below(60000);
            add_line(&table, length, next - line, excludes_zero);
            line = next;
            length = 1 + (int)random_below(LONGEST);
            for (int at = 0; at < length; at++)
                lines[size++] = line;
        }
        buffer_add_char(&table, 0);
        for (int bci = 0; bci < size; bci++)
            assert_int_equal(line_number_from_bci(stream_of(&table, excludes_zero), (uint32_t)bci),
                             lines[bci]);
        mangle(&damaged, table.data, table.size);
        assert_true(line_number_from_bci(stream_of(&damaged, excludes_zero), 99) <= UINT16_MAX);
        table.size--;
        assert_int_equal(line_number_from_bci(stream_of(&table, excludes_zero), (uint32_t)size), 0);
    }
}

/* An instruction, and what there is of a frame of 48 bytes before it runs. */
struct instruction {
    const char *bytes;
    size_t length;
    uint64_t frame_size;
    bool has_fp;
};

#define INSTRUCTION(bytes, frame_size, has_fp)                                                     \
    {                                                                                              \
        bytes, sizeof(bytes) - 1, frame_size, has_fp                                               \
    }

static void check_shapes(enum instruction_set set, bool is_prologue, const struct instruction *list)
{
    AUTO_BUFFER struct buffer code = {0};
    for (const struct instruction *next = list; next->bytes; next++)
        buffer_add(&code, next->bytes, next->length);
    const uint8_t *start = (const uint8_t *)code.data;
    for (size_t at = 0; list->bytes; at += list++->length) {
        const struct frame_shape shape = is_prologue
                                             ? shape_in_prologue(set, start, at, 48)
                                             : shape_in_body(set, start + at, code.size - at, 48);
        assert_int_equal(shape.size, list->frame_size);
        assert_int_equal(shape.has_fp, list->has_fp);
        assert_int_equal(shape.has_return_address, list->has_fp || set == INSTRUCTIONS_X86_64);
    }
}

TEST(a_frame_is_built_and_taken_down_on_x86)
{
    static const struct instruction pushing[] = {
        INSTRUCTION("\x89\x84\x24\x00\xc0\xfe\xff", 8, false), /* mov %eax,-0x14000(%rsp) */
        INSTRUCTION("\x55", 8, false),                         /* push %rbp */
        INSTRUCTION("\x48\x83\xec\x20", 16, true),             /* sub $32,%rsp */
        INSTRUCTION("\x90", 48, true),
        {0}};
    static const struct instruction storing[] = {
        INSTRUCTION("\x48\x81\xec\x28\x00\x00\x00", 8, false), /* sub $40,%rsp */
        INSTRUCTION("\x48\x89\x6c\x24\x20", 48, false),        /* mov %rbp,32(%rsp) */
        INSTRUCTION("\x90", 48, true),
        {0}};
    static const struct instruction leaving[] = {
        INSTRUCTION("\x41\x85\x02", 48, true),                 /* test %eax,(%r10) */
        INSTRUCTION("\x48\x83\xc4\x20", 48, true),             /* add $32,%rsp */
        INSTRUCTION("\x5d", 16, true),                         /* pop %rbp */
        INSTRUCTION("\x49\x3b\xa7\x40\x03\x00\x00", 8, false), /* cmp 0x340(%r15),%rsp */
        INSTRUCTION("\x0f\x87\x01\x00\x00\x00", 8, false),     /* ja */
        INSTRUCTION("\xc3", 8, false),                         /* ret */
        {0}};
    check_shapes(INSTRUCTIONS_X86_64, true, pushing);
    check_shapes(INSTRUCTIONS_X86_64, true, storing);
    check_shapes(INSTRUCTIONS_X86_64, false, leaving);
}

TEST(a_frame_is_built_and_taken_down_on_aarch64)
{
    static const struct instruction entering[] = {
        INSTRUCTION("\xe9\x53\x40\xd1", 0, false),  /* sub x9, sp, #0x14000 */
        INSTRUCTION("\x3f\x01\x00\xf9", 0, false),  /* str xzr, [x9] */
        INSTRUCTION("\xff\xc3\x00\xd1", 0, false),  /* sub sp, sp, #48 */
        INSTRUCTION("\xfd\x7b\x02\xa9", 48, false), /* stp x29, x30, [sp, #32] */
        INSTRUCTION("\x1f\x20\x03\xd5", 48, true),  /* nop */
        {0}};
    static const struct instruction leaving[] = {
        INSTRUCTION("\xfd\x7b\x42\xa9", 48, true),  /* ldp x29, x30, [sp, #32] */
        INSTRUCTION("\xff\xc3\x00\x91", 48, false), /* add sp, sp, #48 */
        INSTRUCTION("\x88\xa3\x41\xf9", 0, false),  /* ldr x8, [x28, #832] */
        INSTRUCTION("\xff\x63\x28\xeb", 0, false),  /* cmp sp, x8 */
        INSTRUCTION("\x48\x00\x00\x54", 0, false),  /* b.hi */
        INSTRUCTION("\xc0\x03\x5f\xd6", 0, false),  /* ret */
        {0}};
    check_shapes(INSTRUCTIONS_AARCH64, true, entering);
    check_shapes(INSTRUCTIONS_AARCH64, false, leaving);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_of_every_length_are_read_back),
        cmocka_unit_test(each_bytecode_has_the_line_of_its_entry),
        cmocka_unit_test(a_frame_is_built_and_taken_down_on_x86),
        cmocka_unit_test(a_frame_is_built_and_taken_down_on_aarch64),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
