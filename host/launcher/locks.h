/* Locks on granted files, for which the sentry has no call of its own. */
#pragma once

#include "host/launcher/services.h"

service serve_lock;
