#pragma once

/*
 * Where one version of Ruby keeps what we read. A member is an offset in the structure that its
 * group is named after, unless it is a size, a type, a mask or a flag. It is 0 where that version
 * has no such thing. layout.fields has the definition of each, and make-layouts fills the table.
 */

#include "libcore/base/macros.h"

struct ruby_layout {
    uint32_t version; /* 301 for 3.1 */
    uint32_t machine; /* as in ELF */
    struct {
        uint32_t type_mask, immediate_mask, imemo_mask;
    } object;
    struct {
        uint32_t type, noembed, embedded_length_mask, length, pointer, embedded;
    } string;
    struct {
        uint32_t type, embed, embedded_length_mask, length, pointer, embedded;
    } array;
    struct {
        uint32_t type, data_type, typed_flag, embedded, pointer, type_name;
    } data;
    struct {
        uint32_t class_type, module_type, singleton;
        uint32_t attached_object, classpath, permanent_classpath;
    } class; /* only where a backtrace names a method's class */
    struct {
        uint32_t last_operator, scope_shift;
    } id;
    struct {
        uint32_t self, ractors, main_thread, fork_gen;
    } vm;
    struct {
        uint32_t node, threads, gvl_owner;
    } ractor;
    struct {
        uint32_t size, node, vm, ractor, ec, status, thgroup, locking_mutex, name;
        uint32_t nt, tid; /* the tid is in `nt` if there is one */
        uint32_t gvl_node;
        uint32_t unblock_func; /* only where `gvl_node` serves another list while this is set */
    } thread;
    struct {
        uint32_t runnable, stopped, killed;
    } status;
    struct {
        uint32_t vm_stack, vm_stack_size, cfp, fiber, thread;
    } ec;
    struct {
        uint32_t size, pc, iseq, self, ep, jit_return;
    } frame;
    struct {
        uint32_t magic_mask, cfunc_magic, finish, local;
    } env;
    struct {
        uint32_t type, cref_or_me;
    } svar;
    struct {
        uint32_t type, body;
    } iseq;
    struct {
        uint32_t type, iseq_size, iseq_encoded, pathobj, label, parent_iseq, local_iseq;
        uint32_t insns_info, insns_info_size, succ_index_table, call_data, ci_size;
        uint32_t builtin_attrs, c_trace;
    } body;
    struct {
        uint32_t method, main, block, rescue, ensure, eval, plain;
    } iseq_type;
    struct {
        uint32_t size, line_no, events, return_events;
    } insn_info;
    struct {
        uint32_t size, ci, cc, ci_mid, packed_mid_shift, cc_cme;
    } call;
    struct {
        uint32_t type, def, called_id, owner;
    } method;
    struct {
        uint32_t type_mask, iseq_type, cfunc_type, bmethod_type, optimized_type;
        uint32_t iseq, function, original_id;
    } def;
};

/* Since 3.4 a backtrace says `Cart#checkout`, and joins a rescue clause with its method. */
static inline bool ruby_names_classes(const struct ruby_layout *layout)
{
    return layout->class.classpath;
}
