/* Which extended attributes of host files cross the boundary. */
#pragma once

#include "common/types.h"

#define XATTR_ACL_ACCESS "system.posix_acl_access"
#define XATTR_ACL_DEFAULT "system.posix_acl_default"
#define XATTR_CAPABILITIES "security.capability"

static inline bool xattr_has_prefix(const char *name, const char *prefix)
{
	return !strncmp(name, prefix, strlen(prefix));
}

static inline bool xattr_is_acl(const char *name)
{
	return !strcmp(name, XATTR_ACL_ACCESS) || !strcmp(name, XATTR_ACL_DEFAULT);
}

/* The others are the business of the host's kernel and its security modules. */
static inline bool xattr_host_shows(const char *name)
{
	return xattr_has_prefix(name, "user.") || xattr_is_acl(name) || !strcmp(name, XATTR_CAPABILITIES);
}

/* Like set-id bits, capabilities reach the host only in a container engine's trees. */
static inline bool xattr_host_keeps(const char *name, bool engine)
{
	return xattr_host_shows(name) && (engine || strcmp(name, XATTR_CAPABILITIES) != 0);
}
