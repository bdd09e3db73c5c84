/* The confinement of a job: see job.h. Each returns 0, or -1 with an error. */
#pragma once

int confine_offline(void);

/* `readable` ends in NULL. Paths in it that do not exist are passed over. */
int confine_to_network(const char *const *readable);
