/* uid_map, gid_map and setgroups: how a user namespace gets its ids. */
#include <ctype.h>
#include <stdlib.h>

#include "common/heap.h"
#include "sentry/cache/cache.h"
#include "sentry/procfs/procfs.h"

static struct user_ns *ns_of(const struct pseudo *p)
{
	return ((const struct task *)p->subject)->caller.cred->ns;
}

static struct id_map *map_of(const struct pseudo *p, struct user_ns *ns)
{
	return p->node->arg == CAP_SETUID ? &ns->uids : &ns->gids;
}

int id_map_show(const struct pseudo *p, struct buffer *out)
{
	struct user_ns *ns = ns_of(p), *outside = p->opener->ns;
	const struct id_map *map = map_of(p, ns);
	if (outside == ns && ns->parent)
		outside = ns->parent;
	for (const struct id_extent *e = map->extents; e < map->extents + map->count; e++)
		buffer_printf(out, "%10u %10u %10u\n", e->inside,
			      id_map_to_inside(map_of(p, outside), e->stored), e->length);
	return 0;
}

static bool take_number(const char **text, uint32_t *out)
{
	char *end;
	*text += strspn(*text, " \t");
	if (!isdigit((unsigned char)**text))
		return false;
	unsigned long value = strtoul(*text, &end, 10);
	*text = end + strspn(end, " \t");
	*out = (uint32_t)value;
	return value <= UINT32_MAX;
}

static bool ranges_overlap(uint32_t a, uint32_t a_length, uint32_t b, uint32_t b_length)
{
	return a - b < b_length || b - a < a_length;
}

static bool extent_fits(const struct id_map *map, const struct id_extent *added)
{
	for (const struct id_extent *e = map->extents; e < map->extents + map->count; e++)
		if (ranges_overlap(e->inside, e->length, added->inside, added->length) ||
		    ranges_overlap(e->stored, e->length, added->stored, added->length))
			return false;
	bool wraps = added->length > UINT32_MAX - MAX(added->inside, added->stored);
	return added->length && !wraps && map->count < ID_MAP_EXTENTS_MAX;
}

/* Leaves `stored` as the parent namespace spells it. */
static bool parse(const char *text, struct id_map *out)
{
	while (*text) {
		struct id_extent e;
		if (!take_number(&text, &e.inside) || !take_number(&text, &e.stored) ||
		    !take_number(&text, &e.length) || (*text && *text++ != '\n') || !extent_fits(out, &e))
			return false;
		out->extents[out->count++] = e;
	}
	return out->count;
}

/* Each extent must lie within one of the parent's. */
static bool translate(struct id_map *map, const struct id_map *parent)
{
	for (struct id_extent *e = map->extents; e < map->extents + map->count; e++) {
		const struct id_extent *in = parent->extents, *end = in + parent->count;
		while (in < end &&
		       !(e->stored >= in->inside && e->stored + e->length <= in->inside + in->length))
			in++;
		if (in == end)
			return false;
		e->stored += in->stored - in->inside;
	}
	return true;
}

/* Without privilege outside, a namespace's maker may map only their own id. */
static bool may_install(const struct pseudo *p, const struct user_ns *ns, const struct id_map *map)
{
	int cap = (int)p->node->arg;
	uint32_t own = cap == CAP_SETUID ? p->opener->uid.effective : p->opener->gid.effective;
	if (map->count == 1 && map->extents[0].length == 1 && map->extents[0].stored == own &&
	    ns->creator == p->opener->uid.effective && (cap == CAP_SETUID || ns->setgroups_denied))
		return true;
	return capable_in(p->opener, ns->parent, cap) && capable_in(p->caller->cred, ns->parent, cap);
}

int id_map_store(const struct pseudo *p, const char *text, size_t size)
{
	struct user_ns *ns = ns_of(p);
	if (!ns->parent || (p->opener->ns != ns && p->opener->ns != ns->parent))
		return -EPERM;
	if (size >= PAGE_BYTES)
		return -EINVAL;
	if (map_of(p, ns)->count || !capable_in(p->opener, ns, CAP_SYS_ADMIN))
		return -EPERM;
	AUTO_FREE struct id_map *map = kalloc(sizeof *map);
	if (!map)
		return -ENOMEM;
	if (!parse(text, map))
		return -EINVAL;
	if (!translate(map, map_of(p, ns->parent)) || !may_install(p, ns, map))
		return -EPERM;
	*map_of(p, ns) = *map;
	cache_release_all(task_of(p->caller)->kernel); /* they hold ids as they were shown before */
	return 0;
}

int setgroups_show(const struct pseudo *p, struct buffer *out)
{
	buffer_printf(out, "%s\n", ns_of(p)->setgroups_denied ? "deny" : "allow");
	return 0;
}

static bool is_word(const char *text, const char *word)
{
	size_t length = strlen(word);
	return !strncmp(text, word, length) && !text[length + strspn(text + length, " \t\n")];
}

int setgroups_store(const struct pseudo *p, const char *text, size_t size)
{
	struct user_ns *ns = ns_of(p);
	if (!capable_in(p->opener, ns, CAP_SYS_ADMIN))
		return -EACCES;
	if (is_word(text, "allow"))
		return ns->setgroups_denied ? -EPERM : 0;
	if (!is_word(text, "deny"))
		return -EINVAL;
	if (ns->gids.count)
		return -EPERM;
	ns->setgroups_denied = true;
	return 0;
}
