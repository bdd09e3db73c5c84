/* Which of the files that the guest did not find are on the host, and were kept from it. */
#pragma once

#include "host/launcher/launcher.h"

/* Goes through the record's missing files, and adds those to the sandbox's log. */
void withheld_find(const struct sandbox *sandbox);
