#pragma once

/* A function's instructions with their locations: from its file, and into or out of a recording. */

#include "libcore/profile/naming/location_sender.h"
#include "libcore/profile/sample_log.h"
#include "libcore/symbol/instruction.h"
#include "libcore/symbol/symbolizer.h"

/* Free a routine's instructions when done. It borrows its locations. */

/* The one around a frame. Only instructions with one of the traits get locations of their own,
 * unless that is 0. */
bool disassembly_read(struct disassembly *disassembly, struct symbolizer *symbolizer,
                      struct frame frame, bool is_att, unsigned traits);
bool disassembly_of_log(struct disassembly *disassembly, const struct sample_log *log,
                        const struct logged_code *logged, bool is_att);

/* Sends EVENT_CODE, after working out the rows for code that starts at a frame. */
void disassembly_send(struct location_sender *sender, struct event_sink sink, struct namer namer,
                      struct frame start, struct function_code code);
/* The same for the function around a frame. Returns its size, or 0. */
size_t disassembly_send_from_file(struct location_sender *sender, struct event_sink sink,
                                  struct symbolizer *symbolizer, struct frame frame);
