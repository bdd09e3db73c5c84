/* The last step in reading the options of a sandbox. */
#pragma once

#include "host/config/options.h"

/* Call it after the last option, so that their order does not matter. Exits on a mistake. */
void options_settle(struct options *o);
