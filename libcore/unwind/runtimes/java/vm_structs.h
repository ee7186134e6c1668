#pragma once

/*
 * The layout of HotSpot's structures, from the tables that every libjvm.so exports for debuggers:
 * gHotSpotVMStructs and its like. They give offsets and addresses, but not what a field means or
 * how a stream is encoded. So only versions for which that has been checked are accepted.
 */

#include "libcore/unwind/runtime.h"

/*
 * A member is named after HotSpot's field. It is that field's offset, or its address if it is
 * static. It is 0 in a version that lacks the field.
 */
struct vm_structs {
    uint64_t version; /* Java's, such as 17 */
    struct {
        uint64_t heap, heaps, interpreter, call_stub_return_address;
    } code_cache;
    struct {
        uint64_t memory, segmap, log2_segment_size, low_boundary, high_boundary;
        uint64_t block_used, block_size;
    } code_heap;
    struct {
        uint64_t stub_buffer, buffer_limit;
    } stub_queue;
    struct {
        uint64_t length, data;
    } growable_array;
    struct {
        uint64_t name, size, code, frame_size, frame_complete_offset;
        uint64_t mutable_data, relocation_size;
    } blob;
    struct {
        uint64_t method, compile_id, entry_bci, verified_entry, osr_entry_point, stub_offset;
        uint64_t deopt_handler, deopt_mh_handler, orig_pc_offset;
        uint64_t immutable_data, metadata_offset, scopes_data, scopes_pcs_offset, scopes_pcs_end;
    } nmethod;
    struct {
        uint64_t size, pc_offset, scope_decode_offset;
    } pc_desc;
    struct {
        uint64_t const_method, access_flags;
    } method;
    struct {
        uint64_t size, constants, flags, total_words, code_size, name_index;
    } const_method;
    struct {
        uint64_t size, pool_holder, length, source_file_name_index;
    } constant_pool;
    struct {
        uint64_t length, body;
    } symbol;
    struct {
        uint64_t name, super, layout_helper, java_mirror, class_loader_data, is_anonymous;
        uint64_t constants, source_file_name_index, minor_version;
        uint64_t fields, java_fields_count, array_data;
    } klass;
    struct {
        uint64_t list, next, list_length, list_threads;
        uint64_t osthread, thread_id, name, thread_obj, vthread, anchor, stack_base, stack_size;
        uint64_t pending_monitor, waiting_monitor, monitor_owner_id;
        uint64_t lock_stack, lock_stack_top, lock_stack_base;
    } thread;
    struct {
        uint64_t sp, fp, pc, in_call_wrapper;
    } anchor;
    struct {
        uint64_t object, owner, stack_locker;
    } monitor;
    struct {
        uint64_t collected_heap, total_collections;
        uint64_t oop_base, oop_shift, klass_base, klass_shift, klass_in_object, klass_in_mark;
    } heap;
    struct {
        uint64_t prologue, entry_offset, num_entries, entry_length, name_offset, data_offset;
    } perf_data;
    struct {
        bool compressed_oops, compressed_class_pointers, compact_object_headers;
        bool generational_zgc, debug_non_safepoints;
    } flags;
};

/* The flags are final only once the VM has started. Fails as a runtime's `open` does. */
bool vm_structs_read(struct runtime *runtime, struct vm_structs *out, struct error *error);
