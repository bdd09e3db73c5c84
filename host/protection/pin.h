/* The launcher's files that may lie in a writable grant: reports, profiles, settings, saved changes. */
#pragma once

#include "host/launcher/launcher.h"

/* Keeps the guest from changing or moving a file, under any name, and from moving what leads to it. */
void sandbox_pin(struct sandbox *sandbox, const char *path);

/* Keeps the guest from changing a protected file through its other hard links. */
void sandbox_pin_links(struct sandbox *sandbox, const char *path);
