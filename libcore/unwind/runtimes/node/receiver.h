#pragma once

/*
 * Finds the type of a method's receiver, which is the "Cart" of "Cart.checkout".
 *
 * The receiver is a word of a stack from a moment ago, and another object may lie there by now. So
 * it is believed only if it has that very closure as a property, of its own or of a prototype.
 */

#include "libcore/unwind/runtimes/node/heap.h"

/* The SharedFunctionInfo of the receiver's class, or of the receiver if that is one; or 0. */
uint64_t v8_receiver_type(struct v8 *v8, uint64_t closure, uint64_t receiver);
