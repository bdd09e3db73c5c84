/* How much of the stubs' memory is resident. Only the host's /proc knows, and the sentry cannot see that. */
#pragma once

#include "host/launcher/services.h"

service serve_resident;
