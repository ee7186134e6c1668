#pragma once

/*
 * Runs a copy plan, a step at a time. The same code is compiled for BPF and for the ptrace stop.
 * The file that includes it first defines:
 *
 * - copy_read(context, out, size, address), which says whether it has read all of the bytes;
 * - copy_read_text(context, out, capacity, address), which gives the size with the NUL, or 0;
 * - BOUNDED(number, limit), which gives the number, or 0 if it is above the limit.
 */

#include "libcore/linux/copy_plan/wire.h"

enum { COPY_SEEN_BITS = 6, COPY_LOWEST_ADDRESS = 0x10000 };
enum copy_progress { COPY_GOES_ON, COPY_PIECE_IS_FULL, COPY_IS_DONE };

struct copy_machine {
    struct copy_plan plan;
    struct copy_state {
        __u64 next; /* step */
        __u64 variables[COPY_VARIABLES];
        __u64 seen[1 << COPY_SEEN_BITS];
    } state;
    __u32 users, marker; /* for BPF: a lock, and what a perf sample's data start with */
    struct copy_piece piece;
};

#define COPY_INLINE static inline __attribute__((always_inline))

/* After the plan has been set. */
COPY_INLINE void copy_machine_start(struct copy_machine *machine, __u32 tid, bool is_main_thread)
{
    __builtin_memset(&machine->state, 0, sizeof machine->state);
    machine->state.variables[COPY_TID] = tid;
    machine->state.variables[COPY_IS_MAIN_THREAD] = is_main_thread;
    machine->piece.owner = machine->plan.owner;
    machine->piece.root = machine->piece.index = machine->piece.size = 0;
}

COPY_INLINE void copy_machine_next_piece(struct copy_machine *machine)
{
    machine->piece.index++;
    machine->piece.size = 0;
}

/* Plans follow null pointers freely, and a read that fails would cost a page fault. */
COPY_INLINE __u64 copy_machine_load(void *context, __u64 address, __u64 size)
{
    __u64 number = 0; /* every ABI of ours is little-endian */
    return address >= COPY_LOWEST_ADDRESS &&
                   copy_read(context, &number, BOUNDED(size, sizeof number), address)
               ? number
               : 0;
}

COPY_INLINE void copy_machine_copy(struct copy_piece *piece, void *context, __u64 address,
                                   __u64 size, bool is_text)
{
    if (address < COPY_LOWEST_ADDRESS)
        return;
    struct copy_header *header = (void *)(piece->bytes + BOUNDED(piece->size, COPY_PIECE_FULL));
    size = size < COPY_MAX_SIZE ? size : COPY_MAX_SIZE;
    if (is_text)
        size = copy_read_text(context, (char *)(header + 1), COPY_MAX_TEXT, address);
    else if (!copy_read(context, header + 1, BOUNDED(size, COPY_MAX_SIZE), address))
        size = 0;
    *header = (struct copy_header){.address = address, .size = size};
    piece->size += size ? (__u32)(sizeof *header + (size + 7) / 8 * 8) : 0;
}

COPY_INLINE bool copy_machine_is_new(struct copy_state *state, __u64 address)
{
    const __u64 golden_ratio = 0x9e3779b97f4a7c15ULL;
    __u64 *slot = &state->seen[address * golden_ratio >> (64 - COPY_SEEN_BITS)];
    const bool is_new = address && *slot != address;
    *slot = address;
    return is_new;
}

/* After COPY_PIECE_IS_FULL, the piece has to be taken and the next begun. */
COPY_INLINE enum copy_progress copy_machine_step(struct copy_machine *machine, void *context)
{
    struct copy_state *state = &machine->state;
    if (state->next >= machine->plan.count)
        return COPY_IS_DONE;
    if (machine->piece.size > COPY_PIECE_FULL)
        return COPY_PIECE_IS_FULL;
    const struct copy_step *step = &machine->plan.steps[state->next++ % COPY_PLAN_STEPS];
    __u64 *variable = &state->variables[step->variable % COPY_VARIABLES];
    const __u64 operand = state->variables[step->base % COPY_VARIABLES] +
                          state->variables[step->index % COPY_VARIABLES] * (__u64)step->scale +
                          (__u64)step->offset;
    const __u8 kind = step->kind;
    if (kind == COPY_SET)
        *variable = operand;
    else if (kind == COPY_MASK)
        *variable &= operand;
    else if (kind == COPY_SHIFT)
        *variable >>= operand % 64;
    else if (kind == COPY_LOAD)
        *variable = copy_machine_load(context, operand, step->size);
    else if (kind == COPY_BYTES || kind == COPY_TEXT)
        copy_machine_copy(&machine->piece, context, operand, step->size + *variable,
                          kind == COPY_TEXT);
    else if (!(kind == COPY_IS         ? *variable == operand
               : kind == COPY_IS_NOT   ? *variable != operand
               : kind == COPY_IS_BELOW ? *variable < operand
                                       : copy_machine_is_new(state, operand)))
        state->next = step->size;
    machine->piece.root = state->variables[COPY_ROOT];
    return COPY_GOES_ON;
}
