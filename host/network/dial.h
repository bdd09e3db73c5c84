/* Connects an engine's sentry to Docker's name server, and to the Unix sockets that the operator has named.
 */
#pragma once

#include "host/launcher/services.h"

/* A socket's file must be the one that is now at one of the sandbox's `host_sockets`; any other gets -EPERM.
 */
service serve_dial;
