#include "libcore/unwind/runtimes/java/vm_structs.h"

#include <inttypes.h>
#include <stdio.h>

enum { MAX_ENTRIES = 8192, NAME_SIZE = 128 };

/* A table's entry gives a member its value in the versions from `first` to `last`. */
static const struct member {
    size_t offset;
    const char *entry;
    uint8_t first, last;
} members[] = {
/* clang-format off */
#define MEMBER(first, last, name, entry) {offsetof(struct vm_structs, name), entry, first, last}
    MEMBER(8,  8,  code_cache.heap,               "CodeCache::_heap"),
    MEMBER(11, 25, code_cache.heaps,              "CodeCache::_heaps"),
    MEMBER(8,  25, code_cache.interpreter,        "AbstractInterpreter::_code"),
    MEMBER(8,  25, code_cache.call_stub_return_address, "StubRoutines::_call_stub_return_address"),
    MEMBER(8,  25, code_heap.memory,              "CodeHeap::_memory"),
    MEMBER(8,  25, code_heap.segmap,              "CodeHeap::_segmap"),
    MEMBER(8,  25, code_heap.log2_segment_size,   "CodeHeap::_log2_segment_size"),
    MEMBER(8,  25, code_heap.low_boundary,        "VirtualSpace::_low_boundary"),
    MEMBER(8,  25, code_heap.high_boundary,       "VirtualSpace::_high_boundary"),
    MEMBER(8,  25, code_heap.block_used,          "HeapBlock::Header::_used"),
    MEMBER(8,  25, code_heap.block_size,          "HeapBlock"),
    MEMBER(8,  25, stub_queue.stub_buffer,        "StubQueue::_stub_buffer"),
    MEMBER(8,  25, stub_queue.buffer_limit,       "StubQueue::_buffer_limit"),
    MEMBER(11, 11, growable_array.length,         "GenericGrowableArray::_len"),
    MEMBER(17, 25, growable_array.length,         "GrowableArrayBase::_len"),
    MEMBER(11, 25, growable_array.data,           "GrowableArray<int>::_data"),
    MEMBER(8,  25, blob.name,                     "CodeBlob::_name"),
    MEMBER(8,  25, blob.size,                     "CodeBlob::_size"),
    MEMBER(8,  8,  blob.code,                     "CodeBlob::_code_offset"),
    MEMBER(11, 21, blob.code,                     "CodeBlob::_code_begin"),
    MEMBER(25, 25, blob.code,                     "CodeBlob::_code_offset"),
    MEMBER(8,  25, blob.frame_size,               "CodeBlob::_frame_size"),
    MEMBER(8,  25, blob.frame_complete_offset,    "CodeBlob::_frame_complete_offset"),
    MEMBER(25, 25, blob.mutable_data,             "CodeBlob::_mutable_data"),
    MEMBER(25, 25, blob.relocation_size,          "CodeBlob::_relocation_size"),
    MEMBER(8,  8,  nmethod.method,                "nmethod::_method"),
    MEMBER(11, 21, nmethod.method,                "CompiledMethod::_method"),
    MEMBER(25, 25, nmethod.method,                "nmethod::_method"),
    MEMBER(8,  25, nmethod.compile_id,            "nmethod::_compile_id"),
    MEMBER(8,  25, nmethod.entry_bci,             "nmethod::_entry_bci"),
    MEMBER(8,  21, nmethod.verified_entry,        "nmethod::_verified_entry_point"),
    MEMBER(25, 25, nmethod.verified_entry,        "nmethod::_verified_entry_offset"),
    MEMBER(8,  25, nmethod.osr_entry_point,       "nmethod::_osr_entry_point"),
    MEMBER(8,  25, nmethod.stub_offset,           "nmethod::_stub_offset"),
    MEMBER(8,  8,  nmethod.deopt_handler,         "nmethod::_deoptimize_offset"),
    MEMBER(11, 21, nmethod.deopt_handler,         "CompiledMethod::_deopt_handler_begin"),
    MEMBER(25, 25, nmethod.deopt_handler,         "nmethod::_deopt_handler_offset"),
    MEMBER(8,  8,  nmethod.deopt_mh_handler,      "nmethod::_deoptimize_mh_offset"),
    MEMBER(11, 21, nmethod.deopt_mh_handler,      "CompiledMethod::_deopt_mh_handler_begin"),
    MEMBER(25, 25, nmethod.deopt_mh_handler,      "nmethod::_deopt_mh_handler_offset"),
    MEMBER(8,  25, nmethod.orig_pc_offset,        "nmethod::_orig_pc_offset"),
    MEMBER(25, 25, nmethod.immutable_data,        "nmethod::_immutable_data"),
    MEMBER(8,  21, nmethod.metadata_offset,       "nmethod::_metadata_offset"),
    MEMBER(8,  8,  nmethod.scopes_data,           "nmethod::_scopes_data_offset"),
    MEMBER(11, 21, nmethod.scopes_data,           "CompiledMethod::_scopes_data_begin"),
    MEMBER(25, 25, nmethod.scopes_data,           "nmethod::_scopes_data_offset"),
    MEMBER(8,  25, nmethod.scopes_pcs_offset,     "nmethod::_scopes_pcs_offset"),
    MEMBER(8,  21, nmethod.scopes_pcs_end,        "nmethod::_dependencies_offset"),
    MEMBER(25, 25, nmethod.scopes_pcs_end,        "nmethod::_scopes_data_offset"),
    MEMBER(8,  25, pc_desc.size,                  "PcDesc"),
    MEMBER(8,  25, pc_desc.pc_offset,             "PcDesc::_pc_offset"),
    MEMBER(8,  25, pc_desc.scope_decode_offset,   "PcDesc::_scope_decode_offset"),
    MEMBER(8,  25, method.const_method,           "Method::_constMethod"),
    MEMBER(8,  25, method.access_flags,           "Method::_access_flags"),
    MEMBER(8,  25, const_method.size,             "ConstMethod"),
    MEMBER(8,  25, const_method.constants,        "ConstMethod::_constants"),
    MEMBER(8,  17, const_method.flags,            "ConstMethod::_flags"),
    MEMBER(21, 25, const_method.flags,            "ConstMethod::_flags._flags"),
    MEMBER(8,  25, const_method.total_words,      "ConstMethod::_constMethod_size"),
    MEMBER(8,  25, const_method.code_size,        "ConstMethod::_code_size"),
    MEMBER(8,  25, const_method.name_index,       "ConstMethod::_name_index"),
    MEMBER(8,  25, constant_pool.size,            "ConstantPool"),
    MEMBER(8,  25, constant_pool.pool_holder,     "ConstantPool::_pool_holder"),
    MEMBER(8,  25, constant_pool.length,          "ConstantPool::_length"),
    MEMBER(17, 25, constant_pool.source_file_name_index, "ConstantPool::_source_file_name_index"),
    MEMBER(8,  25, symbol.length,                 "Symbol::_length"),
    MEMBER(8,  25, symbol.body,                   "Symbol::_body"),
    MEMBER(8,  25, klass.name,                    "Klass::_name"),
    MEMBER(8,  25, klass.super,                   "Klass::_super"),
    MEMBER(8,  25, klass.layout_helper,           "Klass::_layout_helper"),
    MEMBER(8,  8,  klass.java_mirror,             "Klass::_java_mirror"),
    MEMBER(11, 11, klass.class_loader_data,       "Klass::_class_loader_data"),
    MEMBER(11, 11, klass.is_anonymous,            "ClassLoaderData::_is_anonymous"),
    MEMBER(8,  25, klass.constants,               "InstanceKlass::_constants"),
    MEMBER(8,  11, klass.source_file_name_index,  "InstanceKlass::_source_file_name_index"),
    MEMBER(8,  8,  klass.minor_version,           "InstanceKlass::_minor_version"),
    MEMBER(8,  17, klass.fields,                  "InstanceKlass::_fields"),
    MEMBER(21, 25, klass.fields,                  "InstanceKlass::_fieldinfo_stream"),
    MEMBER(8,  17, klass.java_fields_count,       "InstanceKlass::_java_fields_count"),
    MEMBER(8,  17, klass.array_data,              "Array<u2>::_data"),
    MEMBER(21, 25, klass.array_data,              "Array<u1>::_data"),
    MEMBER(8,  11, thread.list,                   "Threads::_thread_list"),
    MEMBER(8,  11, thread.next,                   "JavaThread::_next"),
    MEMBER(17, 25, thread.list,                   "ThreadsSMRSupport::_java_thread_list"),
    MEMBER(17, 25, thread.list_length,            "ThreadsList::_length"),
    MEMBER(17, 25, thread.list_threads,           "ThreadsList::_threads"),
    MEMBER(8,  21, thread.osthread,               "JavaThread::_osthread"),
    MEMBER(25, 25, thread.osthread,               "Thread::_osthread"),
    MEMBER(8,  25, thread.thread_id,              "OSThread::_thread_id"),
    MEMBER(8,  25, thread.name,                   "NamedThread::_name"),
    MEMBER(8,  25, thread.thread_obj,             "JavaThread::_threadObj"),
    MEMBER(21, 25, thread.vthread,                "JavaThread::_vthread"),
    MEMBER(8,  25, thread.anchor,                 "JavaThread::_anchor"),
    MEMBER(8,  25, thread.stack_base,             "JavaThread::_stack_base"),
    MEMBER(8,  25, thread.stack_size,             "JavaThread::_stack_size"),
    MEMBER(8,  11, thread.pending_monitor,        "Thread::_current_pending_monitor"),
    MEMBER(17, 25, thread.pending_monitor,        "JavaThread::_current_pending_monitor"),
    MEMBER(8,  11, thread.waiting_monitor,        "Thread::_current_waiting_monitor"),
    MEMBER(17, 25, thread.waiting_monitor,        "JavaThread::_current_waiting_monitor"),
    MEMBER(25, 25, thread.monitor_owner_id,       "JavaThread::_monitor_owner_id"),
    MEMBER(21, 25, thread.lock_stack,             "JavaThread::_lock_stack"),
    MEMBER(21, 25, thread.lock_stack_top,         "LockStack::_top"),
    MEMBER(21, 25, thread.lock_stack_base,        "LockStack::_base[0]"),
    MEMBER(8,  25, anchor.sp,                     "JavaFrameAnchor::_last_Java_sp"),
    MEMBER(8,  25, anchor.fp,                     "JavaFrameAnchor::_last_Java_fp"),
    MEMBER(8,  25, anchor.pc,                     "JavaFrameAnchor::_last_Java_pc"),
    MEMBER(8,  25, anchor.in_call_wrapper,        "JavaCallWrapper::_anchor"),
    MEMBER(8,  25, monitor.object,                "ObjectMonitor::_object"),
    MEMBER(8,  25, monitor.owner,                 "ObjectMonitor::_owner"),
    MEMBER(25, 25, monitor.stack_locker,          "ObjectMonitor::_stack_locker"),
    MEMBER(8,  25, heap.collected_heap,           "Universe::_collectedHeap"),
    MEMBER(8,  25, heap.total_collections,        "CollectedHeap::_total_collections"),
    MEMBER(8,  11, heap.oop_base,                 "Universe::_narrow_oop._base"),
    MEMBER(17, 21, heap.oop_base,                 "CompressedOops::_narrow_oop._base"),
    MEMBER(25, 25, heap.oop_base,                 "CompressedOops::_base"),
    MEMBER(8,  11, heap.oop_shift,                "Universe::_narrow_oop._shift"),
    MEMBER(17, 21, heap.oop_shift,                "CompressedOops::_narrow_oop._shift"),
    MEMBER(25, 25, heap.oop_shift,                "CompressedOops::_shift"),
    MEMBER(8,  11, heap.klass_base,               "Universe::_narrow_klass._base"),
    MEMBER(17, 21, heap.klass_base,               "CompressedKlassPointers::_narrow_klass._base"),
    MEMBER(25, 25, heap.klass_base,               "CompressedKlassPointers::_base"),
    MEMBER(8,  11, heap.klass_shift,              "Universe::_narrow_klass._shift"),
    MEMBER(17, 21, heap.klass_shift,              "CompressedKlassPointers::_narrow_klass._shift"),
    MEMBER(25, 25, heap.klass_shift,              "CompressedKlassPointers::_shift"),
    MEMBER(8,  25, heap.klass_in_object,          "oopDesc::_metadata._klass"),
    MEMBER(25, 25, heap.klass_in_mark,            "markWord::klass_shift"),
    MEMBER(8,  25, perf_data.prologue,            "PerfMemory::_prologue"),
    MEMBER(8,  25, perf_data.entry_offset,        "PerfDataPrologue::entry_offset"),
    MEMBER(8,  25, perf_data.num_entries,         "PerfDataPrologue::num_entries"),
    MEMBER(8,  25, perf_data.entry_length,        "PerfDataEntry::entry_length"),
    MEMBER(8,  25, perf_data.name_offset,         "PerfDataEntry::name_offset"),
    MEMBER(8,  25, perf_data.data_offset,         "PerfDataEntry::data_offset"),
    /* clang-format on */
};

/* The entries of all the tables, each as one number, by the hash of its name. */
struct entries {
    struct runtime *runtime;
    struct map values;
};

static uint64_t key_of(const char *name)
{
    return hash_bytes(name, strlen(name));
}

static uint64_t value_of(const struct entries *entries, const char *name)
{
    const union map_value *value = map_find(&entries->values, key_of(name));
    return value ? value->number : 0;
}

/* The tables' own layout is in variables such as gHotSpotVMStructEntryArrayStride. */
static uint64_t read_export(const struct entries *entries, const char *table, const char *suffix)
{
    char name[NAME_SIZE];
    snprintf(name, sizeof name, "gHotSpotVM%s%s", table, suffix);
    return runtime_word(entries->runtime->memory, runtime_find_export(entries->runtime, name));
}

static bool read_name(const struct entries *entries, uint64_t pointer, char *out)
{
    struct runtime_memory *memory = entries->runtime->memory;
    return runtime_read_string(memory, runtime_word(memory, pointer), out, NAME_SIZE);
}

static void read_fields(struct entries *entries)
{
    struct runtime_memory *memory = entries->runtime->memory;
    const uint64_t stride = read_export(entries, "Struct", "EntryArrayStride"),
                   type_name = read_export(entries, "Struct", "EntryTypeNameOffset"),
                   field_name = read_export(entries, "Struct", "EntryFieldNameOffset"),
                   is_static = read_export(entries, "Struct", "EntryIsStaticOffset"),
                   offset = read_export(entries, "Struct", "EntryOffsetOffset"),
                   address = read_export(entries, "Struct", "EntryAddressOffset");
    uint64_t entry = read_export(entries, "Struct", "s");
    for (size_t i = 0; i < MAX_ENTRIES && runtime_word(memory, entry + type_name);
         i++, entry += stride) {
        char type[NAME_SIZE], field[NAME_SIZE], name[2 * NAME_SIZE + 1];
        if (!read_name(entries, entry + type_name, type) ||
            !read_name(entries, entry + field_name, field))
            continue;
        snprintf(name, sizeof name, "%s::%s", type, field);
        const bool has_address = runtime_number(memory, entry + is_static, sizeof(int32_t));
        map_put(&entries->values, key_of(name))->number =
            runtime_word(memory, entry + (has_address ? address : offset));
    }
}

/* The sizes of types, or the values of constants. All those that are used fit an int. */
static void read_numbers(struct entries *entries, const char *table, const char *name_suffix,
                         const char *value_suffix)
{
    struct runtime_memory *memory = entries->runtime->memory;
    const uint64_t stride = read_export(entries, table, "EntryArrayStride"),
                   name = read_export(entries, table, name_suffix),
                   value = read_export(entries, table, value_suffix);
    uint64_t entry = read_export(entries, table, "s");
    for (size_t i = 0; i < MAX_ENTRIES && runtime_word(memory, entry + name);
         i++, entry += stride) {
        char text[NAME_SIZE];
        if (read_name(entries, entry + name, text))
            map_put(&entries->values, key_of(text))->number =
                (uint64_t)(int32_t)runtime_number(memory, entry + value, sizeof(int32_t));
    }
}

static uint64_t flag_member(const struct entries *entries, const char *suffix)
{
    char name[NAME_SIZE];
    snprintf(name, sizeof name, "JVMFlag%s", suffix);
    return value_of(entries, name) ?: value_of(entries, name + strlen("JVM"));
}

static bool is_flag_set(const struct entries *entries, const char *name)
{
    return runtime_number(entries->runtime->memory, value_of(entries, name), sizeof(bool));
}

static void read_flags(struct entries *entries, struct vm_structs *out)
{
    struct runtime_memory *memory = entries->runtime->memory;
    const uint64_t count = runtime_word(memory, flag_member(entries, "::numFlags")),
                   size = flag_member(entries, ""), name = flag_member(entries, "::_name"),
                   address = flag_member(entries, "::_addr");
    uint64_t flag = runtime_word(memory, flag_member(entries, "::flags"));
    for (size_t i = 0; i < MIN(count, (uint64_t)MAX_ENTRIES); i++, flag += size) {
        char text[NAME_SIZE];
        if (read_name(entries, flag + name, text))
            map_put(&entries->values, key_of(text))->number = runtime_word(memory, flag + address);
    }
    out->flags.compressed_oops = is_flag_set(entries, "UseCompressedOops");
    out->flags.compressed_class_pointers = is_flag_set(entries, "UseCompressedClassPointers");
    out->flags.compact_object_headers = is_flag_set(entries, "UseCompactObjectHeaders");
    out->flags.debug_non_safepoints = is_flag_set(entries, "DebugNonSafepoints");
    out->flags.generational_zgc = is_flag_set(entries, "UseZGC") &&
                                  (out->version >= 25 || is_flag_set(entries, "ZGenerational"));
}

/* Up to Java 8, HotSpot had numbers of its own, and no third part in them. */
static uint64_t read_version(const struct entries *entries)
{
    enum { HOTSPOT_OF_JAVA_8 = 25 };
    const uint64_t major = runtime_number(
        entries->runtime->memory, value_of(entries, "Abstract_VM_Version::_vm_major_version"),
        sizeof(int32_t));
    if (!major || value_of(entries, "Abstract_VM_Version::_vm_security_version"))
        return major;
    return major == HOTSPOT_OF_JAVA_8 ? 8 : 7;
}

static bool fill_members(const struct entries *entries, struct vm_structs *out, struct error *error)
{
    for (const struct member *member = members; member < members + COUNT_OF(members); member++) {
        if (out->version < member->first || out->version > member->last)
            continue;
        const union map_value *value = map_find(&entries->values, key_of(member->entry));
        if (!value)
            return fail(error, ERROR_UNFIT,
                        "this build of Java %" PRIu64 " does not describe %s, so only native "
                        "frames are shown",
                        out->version, member->entry);
        memcpy((char *)out + member->offset, &value->number, sizeof value->number);
    }
    return true;
}

bool vm_structs_read(struct runtime *runtime, struct vm_structs *out, struct error *error)
{
    static const uint8_t known_versions[] = {8, 11, 17, 21, 25};
    struct entries entries = {.runtime = runtime};
    read_fields(&entries);
    *out = (struct vm_structs){.version = read_version(&entries)};
    bool is_read = false;
    if (!out->version ||
        !runtime_word(runtime->memory, value_of(&entries, "AbstractInterpreter::_code"))) {
        error_set(error, ERROR_FAILED, "the Java VM has not started yet");
    } else if (out->version > UINT8_MAX ||
               !memchr(known_versions, (int)out->version, sizeof known_versions)) {
        error_set(error, ERROR_UNFIT,
                  "Java %" PRIu64 " is not a known version, so only native frames are shown",
                  out->version);
    } else {
        read_numbers(&entries, "Type", "EntryTypeNameOffset", "EntrySizeOffset");
        read_numbers(&entries, "IntConstant", "EntryNameOffset", "EntryValueOffset");
        read_numbers(&entries, "LongConstant", "EntryNameOffset", "EntryValueOffset");
        read_flags(&entries, out);
        is_read = fill_members(&entries, out, error);
    }
    map_free(&entries.values);
    return is_read;
}
