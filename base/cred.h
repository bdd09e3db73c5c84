/* The credentials of a guest thread (ids, groups and capabilities), for permission checks. Kernel objects
 * store ids as the first user namespace spells them; translate with the _to_guest and _from_guest functions
 * where an id crosses a syscall. */
#pragma once

#include <linux/capability.h>

#include "base/domain.h"
#include "common/types.h"

#define CAP_ALL (CAP_BIT(CAP_COUNT) - 1)

enum { ID_MAP_EXTENTS_MAX = 340, USER_NS_DEPTH_MAX = 32 };

static inline uint64_t caps_from_words(uint32_t low, uint32_t high)
{
	return (low | (uint64_t)high << 32) & CAP_ALL;
}

struct id_map {
	size_t count;
	struct id_extent {
		uint32_t inside, stored, length;
	} extents[ID_MAP_EXTENTS_MAX];
};

struct user_ns {
	int refs;
	uint64_t id;
	struct user_ns *parent;
	int depth;
	uid_t creator;
	bool setgroups_denied;
	int descendants, descendants_max;
	struct id_map uids, gids;
};

/* With no parent it maps every id to itself; otherwise none, until its maps are written. */
struct user_ns *user_ns_new(struct user_ns *parent, uid_t creator);
struct user_ns *user_ns_get(struct user_ns *ns);
void user_ns_put(struct user_ns *ns);

/* Each gives ID_NONE for an id that is not mapped. */
uint32_t id_map_to_stored(const struct id_map *map, uint32_t inside);
uint32_t id_map_to_inside(const struct id_map *map, uint32_t stored);

struct ids {
	uint32_t real, effective, saved, fs;
};

/* Whether any, or all, of the real, effective and saved ids are `id`. */
static inline bool ids_include(const struct ids *ids, uint32_t id)
{
	return ids->real == id || ids->effective == id || ids->saved == id;
}

static inline bool ids_all(const struct ids *ids, uint32_t id)
{
	return ids->real == id && ids->effective == id && ids->saved == id;
}

/* Never changed once shared: a change makes a copy. */
struct cred {
	int refs;
	struct user_ns *ns;
	struct ids uid, gid;
	uint64_t cap_effective, cap_permitted, cap_inheritable, cap_bounding, cap_ambient;
	uint32_t securebits;
	struct domain *domain; /* Landlock's, or NULL */
	size_t group_count;
	gid_t groups[]; /* sorted */
};

/* Root gets every capability, and others none. */
struct cred *cred_new(struct user_ns *ns, uid_t uid, gid_t gid);
struct cred *cred_copy(const struct cred *from);
struct cred *cred_copy_with_groups(const struct cred *from, const gid_t *groups, size_t count);
struct cred *cred_get(struct cred *cred);
void cred_put(struct cred *cred);
DEFINE_AUTO(cred);

/* Whether every lookup, open and access gives the same for both. */
bool cred_searches_alike(const struct cred *a, const struct cred *b);

bool cred_in_group(const struct cred *cred, gid_t gid); /* its fsgid or a supplementary group */

/* Whether it has `cap` over the whole sandbox; over what `ns` owns; over a file with these owners. */
bool capable(const struct cred *cred, int cap);
bool capable_in(const struct cred *cred, const struct user_ns *ns, int cap);
bool capable_over(const struct cred *cred, int cap, uid_t uid, gid_t gid);

uid_t uid_to_guest(const struct cred *viewer, uid_t stored);
gid_t gid_to_guest(const struct cred *viewer, gid_t stored);

/* Each gives ID_NONE for an id that is not mapped, and for ID_NONE. */
static inline uid_t uid_from_guest(const struct cred *speaker, uid_t uid)
{
	return id_map_to_stored(&speaker->ns->uids, uid);
}

static inline gid_t gid_from_guest(const struct cred *speaker, gid_t gid)
{
	return id_map_to_stored(&speaker->ns->gids, gid);
}
