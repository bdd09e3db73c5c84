/* The files that a guest of sentry-run has without asking. */
#pragma once

#include "host/config/account.h"
#include "host/config/layout.h"

#define GUEST_HOSTNAME "sandbox"

/* The host's system directories, /etc, and the empty directories that programs expect. */
void defaults_add_system(struct layout *layout);

/* /etc/resolv.conf. */
void defaults_add_resolver(struct layout *layout);

/* An /etc/hosts that names localhost, unless a root tree's own does. The guest's changes reach the tree's. */
void defaults_add_localhost(struct layout *layout);

/* /etc/passwd and /etc/group. */
void defaults_add_user(struct layout *layout, const struct account *user);

/* /dev and /proc; and, unless `bare`, /sys, /tmp and /var/tmp. */
void defaults_add_private(struct layout *layout, bool bare);

/* An empty tmpfs. The files of the second never move to the host's disk. */
struct layout_part tmp_part(const char *path, mode_t mode, uid_t uid, gid_t gid);
struct layout_part memory_part(const char *path, uid_t uid, gid_t gid);
