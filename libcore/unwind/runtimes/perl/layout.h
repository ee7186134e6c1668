#pragma once

/*
 * Where one build of Perl keeps what we read: offsets in bytes, and constants, by Perl's own names.
 * make-layouts generates layouts.c from fields.in.
 */

#include "libcore/base/macros.h"

struct perl_layout {
    /* These tell the builds apart. Most of Configure's options change the interpreter's size. */
    uint16_t machine, version, interpreter_size;
    struct {
        uint16_t op, curcop, curstackinfo, top_env, main_root, eval_root, origfilename;
    } interpreter;
    uint16_t jmpenv_prev;
    struct {
        uint16_t size, cxstack, prev, cxix, type;
        uint8_t main_type, sort_type, require_type;
    } stackinfo;
    struct {
        uint16_t size, type, oldcop, retop, cv, old_eval_root;
        uint8_t type_mask, sub_type, format_type, eval_type;
        uint8_t sub_re, sub_re_fake, eval_block, try_block;
    } context;
    struct {
        uint16_t next, sibparent, ppaddr, targ, bits, flags, first;
        uint16_t type_mask, slabbed, moresib; /* in `bits` */
        uint16_t kids;                        /* in `flags` */
        uint16_t null_type, scope_type, nextstate_type, dbstate_type, entersub_type;
    } op;
    struct {
        uint16_t slot_header, slot_offset, head;
        uint16_t slots; /* from where `slot_offset` counts */
    } slab;
    struct {
        uint16_t line, file, seq;
    } cop;
    struct {
        uint16_t any, flags, value;
        uint8_t type_mask, cv_type, format_type, gv_type, hv_type;
    } sv;
    struct {
        uint16_t stash, root, gv, file, flags;
        uint32_t named, lexical, cloned;
    } cv;
    struct {
        uint16_t stash, name, egv;
    } gv;
    struct {
        uint16_t max, aux, name, name_count; /* without `aux`, that follows the buckets */
        uint32_t has_aux;
    } hv;
    struct {
        uint16_t length, key;
        uint8_t utf8;
    } hek;
};

extern const struct perl_layout perl_layouts[];
extern const size_t perl_layout_count;
