/* Which changes of a column's type lose no value. */
#pragma once

#include <stdbool.h>

/* Whether every value of one type is also one of the other, as marks and definitions name them. An identity must keep
 * its text too. outdex.type_fits() has the same rules. */
bool type_fits(const char *narrow, const char *wide, bool is_identity);
