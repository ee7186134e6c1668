#pragma once

/* Tells which sleeps are known to be idle, where that takes more than the call and the wchan. */

#include "libcore/instruments/waits/evidence.h"

/*
 * Turns WAIT_UNKNOWN into WAIT_IDLE if the evidence allows. The processes whose input it waits for
 * become its holders: if one of those is in trouble, the solver takes the verdict back.
 */
void idle_waits_recognize(struct search *search, struct waiter *waiter);
/* Takes back the verdict on condition variables where the rest of the process speaks against it. */
void idle_waits_review_conditions(struct wait_graph *graph, size_t first);
