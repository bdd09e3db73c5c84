/* The difference between two texts. */
#pragma once

#include <stdio.h>

/* Prints the hunks of a unified diff. What a terminal would act on is escaped. */
void diff_print(FILE *out, const char *before, const char *after);
