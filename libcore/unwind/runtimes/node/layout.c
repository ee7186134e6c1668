#include "libcore/unwind/runtimes/node/layout.h"

#include "libcore/base/text.h"

#define NATIVE_ONLY "so only its native frames are shown"

/*
 * What the constants leave out. Each line has been checked only in the versions that have a row of
 * bytecode sizes. Node 18, 20, 22, 24, 25 and 26 have V8 10.2, 11.3, 12.4, 13.6, 14.1 and 14.6.
 */
static void set_undescribed(struct v8_layout *layout, int major, int minor)
{
    /* src/objects/shared-function-info.tq, scope-info.tq, script.tq and bytecode-array.tq */
    layout->shared.data = 8;
    layout->scope_info.function_type = major <= 12 ? 2 : 4;
    layout->script.source_url = major == 10 ? 104 : 112;
    layout->bytecode.positions = major <= 11 ? 32 : 24;
    /* src/objects/code.h and code-kind.h */
    layout->code.data = major <= 11 ? 16 : 8;
    layout->code.positions = major <= 11 ? 24 : 16;
    layout->code.regexp_kind = major == 14 && minor == 6 ? 4 : 3;
    if (major == 10) {
        layout->deoptimization.literals_index = 2;
        layout->deoptimization.inlining_positions_index = 7;
    } else if (major == 11) {
        layout->code.instruction_start = 40;
        layout->code.flags = 48;
        layout->code.instruction_size = 56;
    }
    /* src/codegen/safepoint-table.h and source-position-table.cc */
    layout->code.safepoint_length = major <= 12 ? 0 : 4;
    layout->has_breakable_bit = major >= 14;
    /* src/deoptimizer/translation-opcode.h */
    if (major == 12)
        layout->deoptimization.operand_counts = "5333213432103311111111111111111101111121";
    else if (major == 13)
        layout->deoptimization.operand_counts = "643321343331003311101111111111111111101111121";
}

static const struct v8_bytecode_sizes bytecode_sizes[] = {
#include "libcore/unwind/runtimes/node/bytecode_sizes.inc"
};

#define CONSTANT(field, name, ...)                                                                 \
    {                                                                                              \
        .offset = offsetof(struct v8_layout, field), .prefix = name, __VA_ARGS__                   \
    }

/* A name ends in the field's C++ type, which changes from version to version. */
static const struct constant {
    size_t offset;
    const char *prefix;
    bool is_optional; /* some versions have no such thing, or have it under another name */
} constants[] = {
    CONSTANT(type.bytecode_array, "type_BytecodeArray__"),
    CONSTANT(type.byte_array, "type_ByteArray__"),
    CONSTANT(type.trusted_byte_array, "type_TrustedByteArray__", .is_optional = true),
    CONSTANT(type.code, "type_Code__"),
    CONSTANT(type.instruction_stream, "type_InstructionStream__", .is_optional = true),
    CONSTANT(type.debug_info, "type_DebugInfo__"),
    CONSTANT(type.function, "type_JSFunction__"),
    CONSTANT(type.interpreter_data, "type_InterpreterData__"),
    CONSTANT(type.scope_info, "type_ScopeInfo__"),
    CONSTANT(type.script, "type_Script__"),
    CONSTANT(type.shared, "type_SharedFunctionInfo__"),
    CONSTANT(type.shared_wrapper, "type_SharedFunctionInfoWrapper__", .is_optional = true),
    CONSTANT(frame.function, "off_fp_function"),
    CONSTANT(frame.receiver, "off_fp_args"),
    CONSTANT(frame.bytecode_array, "off_fp_bytecode_array"),
    CONSTANT(frame.bytecode_offset, "off_fp_bytecode_offset"),
    CONSTANT(frame.builtin_exit_type, "frametype_BuiltinExitFrame"),
    CONSTANT(frame.wasm_type, "frametype_WasmFrame", .is_optional = true),
    CONSTANT(frame.js_to_wasm_type, "frametype_JsToWasmFrame", .is_optional = true),
    CONSTANT(registers.function, "JSFunctionRegister"),
    CONSTANT(registers.bytecode_array, "InterpreterBytecodeArrayRegister"),
    CONSTANT(registers.bytecode_offset, "InterpreterBytecodeOffsetRegister"),
    CONSTANT(map.size_in_words, "class_Map__instance_size_in_words__"),
    CONSTANT(map.first_property, "class_Map__inobject_properties_start_"),
    CONSTANT(map.instance_type, "class_Map__instance_type__"),
    CONSTANT(map.prototype, "class_Map__prototype__"),
    CONSTANT(object_properties, "class_JSReceiver__raw_properties_or_hash__"),
    CONSTANT(function_shared, "class_JSFunction__shared__"),
    CONSTANT(function_prototype, "class_JSFunction__prototype_or_initial_map__"),
    CONSTANT(shared.name_or_scope_info, "class_SharedFunctionInfo__name_or_scope_info__"),
    CONSTANT(shared.script, "class_SharedFunctionInfo__script_"),
    CONSTANT(scope_info.local_count_index, "scopeinfo_idx_ncontextlocals"),
    CONSTANT(scope_info.first_local_index, "scopeinfo_idx_first_vars"),
    CONSTANT(script.source, "class_Script__source__"),
    CONSTANT(script.name, "class_Script__name__"),
    CONSTANT(bytecode.data, "class_BytecodeArray__data__"),
    CONSTANT(code.header_size, "class_Code__instruction_start__uintptr_t", .is_optional = true),
    CONSTANT(code.header_size, "class_InstructionStream__instruction_start__"),
    CONSTANT(code.instruction_start, "class_Code__instruction_start__Address", .is_optional = true),
    CONSTANT(code.instruction_size, "class_Code__instruction_size__"),
    CONSTANT(code.flags, "class_Code__flags__"),
    CONSTANT(code.baseline_kind, "CodeKindBaseline"),
    CONSTANT(deoptimization.literals_index, "DeoptimizationDataLiteralArrayIndex"),
    CONSTANT(deoptimization.inlining_positions_index, "DeoptimizationDataInliningPositionsIndex"),
};

struct reading {
    const struct image *image;
    struct v8_layout *layout;
    bool is_found[COUNT_OF(constants)];
};

/* One that is 0 may have no bytes in the file. */
static int read_int(const struct image *image, uint64_t offset)
{
    int32_t value = 0;
    return image_read(image, offset, &value, sizeof value) == sizeof value ? value : 0;
}

static int read_export(const struct image *image, const char *name)
{
    uint64_t offset;
    return image_find_export(image, name, &offset) ? read_int(image, offset) : 0;
}

static int *field_of(struct v8_layout *layout, const struct constant *constant)
{
    return (int *)((char *)layout + constant->offset);
}

static void take_constant(void *context, const char *name, uint64_t offset)
{
    struct reading *reading = context;
    for (size_t i = 0; i < COUNT_OF(constants); i++)
        if (text_after(name, constants[i].prefix)) {
            *field_of(reading->layout, &constants[i]) = read_int(reading->image, offset);
            reading->is_found[i] = true;
        }
}

bool v8_describes_itself(struct image *image)
{
    return image_find_export(image, "v8dbg_TaggedSize", &(uint64_t){0});
}

static bool choose_version(const struct image *image, struct v8_layout *layout, struct error *error)
{
    const int major = read_export(image, "_ZN2v88internal7Version6major_E");
    const int minor = read_export(image, "_ZN2v88internal7Version6minor_E");
    *layout = (struct v8_layout){0};
    set_undescribed(layout, major, minor);
    for (size_t i = 0; i < COUNT_OF(bytecode_sizes); i++)
        if (bytecode_sizes[i].major == major && bytecode_sizes[i].minor == minor)
            layout->bytecode_sizes = &bytecode_sizes[i];
    return layout->bytecode_sizes ||
           fail(error, ERROR_UNFIT, "this Node has V8 %d.%d, which is not known, " NATIVE_ONLY,
                major, minor);
}

bool v8_layout_read(const struct image *image, struct v8_layout *layout, struct error *error)
{
    enum { MAX_CONSTANT = 4096 };
    if (!choose_version(image, layout, error))
        return false;
    if (read_export(image, "v8dbg_TaggedSize") != sizeof(uint64_t))
        return fail(error, ERROR_UNFIT, "this Node compresses its pointers, " NATIVE_ONLY);

    struct reading reading = {.image = image, .layout = layout};
    image_list_exports(image, "v8dbg_", take_constant, &reading);
    for (size_t i = 0; i < COUNT_OF(constants); i++) {
        const int value = *field_of(layout, &constants[i]);
        if (!(value || reading.is_found[i] || constants[i].is_optional) || value > MAX_CONSTANT ||
            value < -MAX_CONSTANT)
            return fail(error, ERROR_UNFIT, "this Node has no usable v8dbg_%s, " NATIVE_ONLY,
                        constants[i].prefix);
    }
    return true;
}
