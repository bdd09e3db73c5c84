/* SipHash-2-4: a hash that cannot be predicted without its key. */
#pragma once

#include "common/buffer.h"

uint64_t siphash(const uint64_t key[2], struct reader bytes);
