#pragma once

/*
 * Disassembles a function and gives each instruction its source location. The code comes from an
 * ELF file or a recording, and can be sent to a recording.
 */

#include "libcore/profile/naming/location_sender.h"
#include "libcore/profile/sample_log.h"
#include "libcore/symbol/instruction.h"
#include "libcore/symbol/symbolizer.h"

/* The caller frees a disassembly's `instructions`. Their locations are borrowed. */

/*
 * Reads the function that contains a frame. Unless `traits` is 0, only instructions with one of
 * them get their own locations, which saves time.
 */
bool disassembly_read(struct disassembly *disassembly, struct symbolizer *symbolizer,
                      struct frame frame, bool is_att, unsigned traits);
bool disassembly_of_log(struct disassembly *disassembly, const struct sample_log *log,
                        const struct logged_code *logged, bool is_att);

/* Sends EVENT_CODE, after working out the rows for code that starts at a frame. */
void disassembly_send(struct location_sender *sender, struct event_sink sink, struct namer namer,
                      struct frame start, struct function_code code);
