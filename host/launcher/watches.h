/* The host's inotify watches on granted files. */
#pragma once

#include "host/launcher/services.h"

service serve_watch, serve_unwatch;
