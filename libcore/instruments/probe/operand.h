#pragma once

/* Where a value is, as an assembler has it: "%edi", "$5", "-8(%rbp,%rax,4)", "x1" or "[sp, 12]". */

#include "libcore/base/macros.h"
#include "libcore/instruments/probe/model/hit.h"

enum { MAX_OPERAND_SIZE = 256 };

/*
 * It may begin with a size, as in a static probe's "-4@%edi". Of FETCH_NONE if it is not
 * understood.
 */
struct fetch operand_parse(const char *text);
/*
 * The same for one like "-4@8+name(%rip)". That variable's distance from the instruction is yet to
 * be added to the offset.
 */
struct fetch operand_parse_variable(const char *text, char name[static MAX_OPERAND_SIZE]);
/* Takes the next from a list with blanks between. False at its end. */
bool operand_next(const char **list, char *operand, size_t capacity);
