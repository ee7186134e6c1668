#pragma once

/*
 * Where the fields of the runtime's structures are. Even a stripped program has the descriptors of
 * those types, with each field's name and offset, so no table for each version is needed.
 */

#include "libcore/symbol/go_module.h"
#include "libcore/unwind/runtime.h"

enum { MAX_G_SIZE = 1024, MAX_M_SIZE = 4096 };

/* Each offset leaves room for a word in its structure. */
struct go_layout {
    uint32_t g_size, m_size;
    uint32_t g_m, g_sched, g_status, g_goid, g_wait_reason, g_tracking_seq, g_locked_m;
    uint32_t g_go_pc, g_start_pc, g_syscall_sp;
    uint32_t sched_sp, sched_pc, sched_g, sched_lr, sched_bp; /* from the start of the g */
    uint32_t m_g0, m_procid, m_curg, m_ncgocall, m_alllink, m_vdso_sp;
    uint32_t sudog_g, sudog_elem;
};

bool go_layout_read(struct runtime *runtime, const struct go_module *module,
                    struct go_layout *layout);
