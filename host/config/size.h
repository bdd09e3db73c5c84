/* Numbers of bytes as people type and read them. */
#pragma once

#include "common/types.h"

/* Takes "512m", "512MB", "512MiB" or "1.5G", all in powers of 1024. A whole number by itself counts bytes. */
bool size_parse(const char *text, uint64_t *out_bytes);

/* "512M", "1.5G" or "100 bytes". */
char *size_text(uint64_t bytes);
