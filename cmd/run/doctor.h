/* --doctor: what this host offers a sandbox, and how to get what it lacks. */
#pragma once

#include <stdbool.h>

/* Prints a line for each, and returns whether a sandbox can run safely. */
bool doctor_examine(void);
