#pragma once

/* Parses assembler operands into fetches: "%edi", "$5", "-8(%rbp,%rax,4)", "x1" or "[sp, 12]". */

#include "libcore/base/macros.h"
#include "libcore/instruments/probe/model/hit.h"

enum { MAX_OPERAND_SIZE = 256 };

/*
 * The text may begin with a size, as in "-4@%edi". The kind is FETCH_NONE if it is not understood.
 */
struct fetch operand_parse(const char *text);
/*
 * The same for an operand like "-4@8+name(%rip)". The caller adds the variable's distance from the
 * instruction to the offset.
 */
struct fetch operand_parse_variable(const char *text, char name[static MAX_OPERAND_SIZE]);
/* Takes the next operand from a list separated by blanks. False at its end. */
bool operand_next(const char **list, char *operand, size_t capacity);
