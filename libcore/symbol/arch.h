#pragma once

/*
 * Recognises prologues, calls and epilogues, for guessing a frame. Each arch_*.c implements this.
 */

#include "libcore/base/macros.h"

enum { PROLOGUE_SIZE = 96, CALL_SIZE = 8, EPILOGUE_SIZE = 5, SIGNAL_RETURN_SIZE = 8 };

/* How far below its frame pointer a function that starts with this code has its stack pointer. */
uint64_t arch_frame_size(const uint8_t *code, size_t size);

enum call_kind { CALL_NONE, CALL_DIRECT, CALL_INDIRECT };

/*
 * The kind of call that these CALL_SIZE bytes end with. For a direct call, `distance` is from their
 * end to its target.
 */
enum call_kind arch_call_before(const uint8_t *code, int64_t *distance);

/* Code that takes one word off the stack, perhaps into the frame pointer, and returns. */
enum epilogue { EPILOGUE_NONE, EPILOGUE_DROPS_WORD, EPILOGUE_POPS_FP };

enum epilogue arch_epilogue(const uint8_t *code);

/* A word of the frame, by its distance from the stack pointer or the frame pointer. */
struct frame_slot {
    int32_t offset;
    bool is_from_fp;
};

enum { RELOADS_SIZE = 32, MAX_RELOADS = RELOADS_SIZE / 4 };

/* The words that the RELOADS_SIZE bytes after a call load into registers. Returns how many. */
size_t arch_find_reloads(const uint8_t *code, struct frame_slot *slots);

/*
 * If this code returns from a signal handler and has no tables: how far above the stack pointer the
 * registers are, in DWARF's order. Otherwise 0.
 */
uint64_t arch_signal_registers(const uint8_t *code);
/* A return address without the signature that the CPU may have put into it. */
uint64_t arch_plain_address(uint64_t address);
