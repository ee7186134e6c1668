#pragma once

/*
 * One step outwards by DWARF call frame information.
 *
 * libdw parses the tables, but the stepping is done here: libdwfl's unwinder parses anew for every
 * frame, and cannot go on with a register that had to be guessed.
 */

#include "libcore/linux/registers.h"
#include "libcore/symbol/image.h"

struct cfi_rule;

/* The rule for one instruction, or NULL if the tables have none. */
struct cfi_rule *cfi_rule_find(struct image *image, uint64_t offset, const struct abi *abi);
void cfi_rule_free(void *rule);

/* Whether the caller was interrupted by a signal, and so is not at the end of a call. */
bool cfi_rule_is_signal_frame(const struct cfi_rule *rule);
/* Whether the frame is found from the frame pointer. */
bool cfi_rule_needs_fp(const struct cfi_rule *rule, const struct abi *abi);

/*
 * Whether the rule says where the caller's value of a register is. If not, the value is unchanged.
 */
bool cfi_rule_saves(const struct cfi_rule *rule, unsigned number);

enum step {
    STEP_TAKEN,     /* the registers are now the caller's */
    STEP_OUTERMOST, /* there is no caller */
    STEP_FAILED,
    STEP_DECLINED, /* only from a language runtime: the frame is none of its own */
};

enum step cfi_step(const struct cfi_rule *rule, struct registers *registers,
                   const struct memory *memory);
