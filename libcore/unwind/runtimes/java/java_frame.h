#pragma once

/* Reads one frame of HotSpot's generated code, finds its caller, and judges whether it is sound. */

#include "libcore/unwind/runtime.h"
#include "libcore/unwind/runtimes/java/partial_frames.h"

struct jvm;
struct blob;
struct method;
struct pc_desc;

/* Where a frame is. Its `fp` is 0 if that is unknown. */
struct java_frame {
    uint64_t pc, sp, fp;
};

/* Where frames are read from. */
struct stack_view {
    struct jvm *jvm;
    const struct memory *memory;
    struct unwind_cursor *cursor; /* NULL for frames that are on no thread's stack */
};

/* The words of an interpreted frame, counted from its frame pointer. */
enum { SLOT_SENDER_SP = -1, SLOT_METHOD = -3, FIRST_BCP_SLOT = -7, LAST_BCP_SLOT = -9 };

typedef VEC(struct frame) java_frame_list;

/* 0 if it is unknown. */
uint64_t frame_register(const struct stack_view *view, unsigned number);

/* 0 if it cannot be read. */
uint64_t stack_slot(const struct memory *memory, uint64_t base, int64_t slot);

/* Whether an address is aligned, and near enough to be in the frame at `sp`. */
bool stack_is_just_above(uint64_t address, uint64_t sp);

bool frame_is_interpreted(const struct stack_view *view, struct java_frame frame);

struct java_frame frame_caller_by_shape(const struct stack_view *view, struct java_frame frame,
                                        struct frame_shape shape);

/* Zeros if the frame pointer cannot be one. */
struct java_frame frame_caller_by_fp(const struct stack_view *view, struct java_frame frame);

/* The interpreter extends its caller's frame by the locals, and notes where that ended before. */
struct java_frame frame_caller_of_interpreted(const struct stack_view *view,
                                              struct java_frame frame);

/*
 * The method of an interpreted frame, or NULL if the frame is not sound. The slot of its bytecode
 * pointer is not described, and differs between CPUs and updates. It is the one of three that
 * points into the method. During a collection, Java 8 has the index there.
 */
struct method *frame_read_interpreted(const struct stack_view *view, struct java_frame frame,
                                      uint32_t *bci);

/* /proc does not show the frame pointer. The nearest sound frame above is the innermost. */
uint64_t frame_find_interpreted_fp(const struct stack_view *view, struct java_frame frame);

/* The record of the call that a compiled frame is in, or NULL. */
const struct pc_desc *frame_find_call(const struct stack_view *view, const struct blob *blob,
                                      struct java_frame frame);

/* Whether a Java method can return there. */
bool frame_is_java_caller(const struct stack_view *view, struct java_frame frame);

/*
 * For a caller that is only one of several possible. Compiled code keeps no record of a call that
 * cannot reach a safepoint, so there the next frame has to bear it out.
 */
bool frame_is_likely_caller(const struct stack_view *view, struct java_frame frame);

bool frame_is_native_caller(const struct stack_view *view, struct java_frame frame);

/* Appends the methods of a frame that is in a call. False unless it is a sound Java frame. */
bool frame_add_methods(struct jvm *jvm, const struct memory *memory, struct java_frame frame,
                       java_frame_list *out);
