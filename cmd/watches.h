/* The host's inotify watches on granted files. */
#pragma once

#include "cmd/services.h"

service serve_watch, serve_unwatch;
