/* Reads all of an image's index, for the targets that make or forge one. */
#pragma once

#include "common/protocol/image.h"

/* An index that `is_sound` must also have no damage, and agree with itself. */
void image_walk(const struct image_index *index, bool is_sound);
