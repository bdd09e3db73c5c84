/* Credentials, user namespaces and capability checks, for every permission check in the kernel. */
#include "base/cred.h"

#include <stdlib.h>

#include "base/core.h"
#include <limits.h>

#include "common/heap.h"

struct user_ns *user_ns_new(struct user_ns *parent, uid_t creator)
{
	struct user_ns *ns = kalloc(sizeof *ns);
	if (!ns)
		return NULL;
	ns->refs = 1;
	ns->id = unique_id();
	ns->creator = creator;
	ns->descendants_max = INT_MAX;
	for (struct user_ns *above = parent; above; above = above->parent)
		above->descendants++;
	if (parent) {
		ns->parent = user_ns_get(parent);
		ns->depth = parent->depth + 1;
		ns->setgroups_denied = parent->setgroups_denied;
	} else {
		ns->uids.count = ns->gids.count = 1;
		ns->uids.extents[0].length = ns->gids.extents[0].length = ID_NONE;
	}
	return ns;
}

struct user_ns *user_ns_get(struct user_ns *ns)
{
	ns->refs++;
	return ns;
}

void user_ns_put(struct user_ns *ns)
{
	while (ns && !--ns->refs) {
		struct user_ns *parent = ns->parent;
		for (struct user_ns *above = parent; above; above = above->parent)
			above->descendants--;
		kfree(ns);
		ns = parent;
	}
}

uint32_t id_map_to_stored(const struct id_map *map, uint32_t inside)
{
	for (const struct id_extent *e = map->extents; e < map->extents + map->count; e++)
		if (inside - e->inside < e->length)
			return e->stored + (inside - e->inside);
	return ID_NONE;
}

uint32_t id_map_to_inside(const struct id_map *map, uint32_t stored)
{
	for (const struct id_extent *e = map->extents; e < map->extents + map->count; e++)
		if (stored - e->stored < e->length)
			return e->inside + (stored - e->stored);
	return ID_NONE;
}

uid_t uid_to_guest(const struct cred *viewer, uid_t stored)
{
	uid_t uid = id_map_to_inside(&viewer->ns->uids, stored);
	return uid == ID_NONE ? ID_OVERFLOW : uid;
}

gid_t gid_to_guest(const struct cred *viewer, gid_t stored)
{
	gid_t gid = id_map_to_inside(&viewer->ns->gids, stored);
	return gid == ID_NONE ? ID_OVERFLOW : gid;
}

struct cred *cred_new(struct user_ns *ns, uid_t uid, gid_t gid)
{
	uint64_t caps = uid == 0 ? CAP_ALL : 0;
	return cred_copy(&(struct cred){ .ns = ns,
					 .uid = { uid, uid, uid, uid },
					 .gid = { gid, gid, gid, gid },
					 .cap_effective = caps,
					 .cap_permitted = caps,
					 .cap_bounding = CAP_ALL });
}

static int compare_gids(const void *a, const void *b)
{
	gid_t left = *(const gid_t *)a, right = *(const gid_t *)b;
	return (left > right) - (left < right);
}

struct cred *cred_copy_with_groups(const struct cred *from, const gid_t *groups, size_t count)
{
	struct cred *cred = kalloc(sizeof *cred + count * sizeof *groups);
	if (!cred)
		return NULL;
	*cred = *from;
	cred->refs = 1;
	user_ns_get(cred->ns);
	domain_get(cred->domain);
	cred->group_count = count;
	if (count)
		memcpy(cred->groups, groups, count * sizeof *groups);
	qsort(cred->groups, count, sizeof *groups, compare_gids);
	return cred;
}

struct cred *cred_copy(const struct cred *from)
{
	return cred_copy_with_groups(from, from->groups, from->group_count);
}

struct cred *cred_get(struct cred *cred)
{
	cred->refs++;
	return cred;
}

void cred_put(struct cred *cred)
{
	if (!cred || --cred->refs)
		return;
	user_ns_put(cred->ns);
	domain_put(cred->domain);
	kfree(cred);
}

bool cred_in_group(const struct cred *cred, gid_t gid)
{
	return gid == cred->gid.fs ||
	       bsearch(&gid, cred->groups, cred->group_count, sizeof gid, compare_gids);
}

bool capable(const struct cred *cred, int cap)
{
	return !cred->ns->parent && cred->cap_effective & CAP_BIT(cap);
}

bool capable_in(const struct cred *cred, const struct user_ns *ns, int cap)
{
	for (; ns; ns = ns->parent) {
		if (ns == cred->ns)
			return cred->cap_effective & CAP_BIT(cap);
		if (ns->parent == cred->ns && ns->creator == cred->uid.effective)
			return true;
	}
	return false;
}

bool capable_over(const struct cred *cred, int cap, uid_t uid, gid_t gid)
{
	return cred->cap_effective & CAP_BIT(cap) && id_map_to_inside(&cred->ns->uids, uid) != ID_NONE &&
	       id_map_to_inside(&cred->ns->gids, gid) != ID_NONE;
}

bool cred_searches_alike(const struct cred *a, const struct cred *b)
{
	return a->ns == b->ns && a->uid.fs == b->uid.fs && a->uid.real == b->uid.real &&
	       a->gid.fs == b->gid.fs && a->gid.real == b->gid.real && a->cap_effective == b->cap_effective &&
	       a->cap_permitted == b->cap_permitted && a->securebits == b->securebits &&
	       a->domain == b->domain && a->group_count == b->group_count &&
	       !memcmp(a->groups, b->groups, a->group_count * sizeof *a->groups);
}
