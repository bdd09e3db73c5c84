/* What --image and --pull mean for a sandbox. */
#pragma once

#include "host/config/options.h"
#include "host/image/store.h"

/* Opens the image that the options name, after having it pulled if need be. Its variables and user
 * fill in what the options leave open. Returns 0, or -1 with an error. */
int image_options_settle(struct options *o);

/* The part that shows an image as the guest's /. */
struct layout_part image_part(const struct image *image);

/* Its entry point and its command, up to a NULL. */
char **image_command(const struct image *image);

/* The absolute directory in which an image wants its command to start. */
const char *image_workdir(const struct image *image);
