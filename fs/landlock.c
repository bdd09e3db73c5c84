/* Keeps Landlock's rulesets, and judges paths and ports by them. An access must pass every layer of a domain,
 * and a layer allows what any rule on the path or above it allows. */
#include "fs/landlock.h"

#include "common/heap.h"
#include "fs/path.h"
#include "fs/snapshot/snapshot.h"
#include "fs/state.h"

enum { LAYERS_MAX = 16 };

static const struct ruleset *layer_of(const struct domain *domain)
{
	return domain ? container_of(domain, struct ruleset, domain) : NULL;
}

#define for_each_layer(layer, cred)                                         \
	for (const struct ruleset *layer = layer_of((cred)->domain); layer; \
	     layer = layer_of(layer->domain.parent))

static void free_rules(struct tree *rules)
{
	for (struct landlock_rule *rule; (rule = tree_first(rules, struct landlock_rule, node));) {
		tree_remove(rules, &rule->node);
		if (rule->dentry) {
			struct filesystem *fs = rule->dentry->fs;
			dentry_put(rule->dentry);
			filesystem_put(fs);
		}
		kfree(rule);
	}
}

static void release(struct domain *domain)
{
	struct ruleset *set = container_of(domain, struct ruleset, domain);
	free_rules(&set->paths);
	free_rules(&set->ports);
	kfree(set);
}

struct ruleset *ruleset_new(uint32_t handled_on_paths, uint32_t handled_on_ports, uint64_t scopes)
{
	struct ruleset *set = kalloc(sizeof *set);
	if (set)
		*set = (struct ruleset){ { .refs = 1, .scopes = scopes, .release = release },
					 handled_on_paths,
					 handled_on_ports };
	return set;
}

static struct landlock_rule *find_rule(const struct tree *rules, uint64_t key)
{
	return tree_entry(tree_find(rules, key), struct landlock_rule, node);
}

static int add_rule(struct tree *rules, uint64_t key, struct dentry *dentry, uint32_t rights)
{
	struct landlock_rule *rule = find_rule(rules, key);
	if (!rule) {
		rule = kalloc(sizeof *rule);
		if (!rule)
			return -ENOMEM;
		tree_insert(rules, &rule->node, key);
		if (dentry) {
			rule->dentry = dentry_get(dentry);
			filesystem_get(dentry->fs);
		}
	}
	rule->rights |= rights;
	return 0;
}

int ruleset_allow_path(struct ruleset *set, struct dentry *dentry, uint32_t rights)
{
	return add_rule(&set->paths, (uintptr_t)dentry->inode, dentry, rights);
}

int ruleset_allow_port(struct ruleset *set, uint16_t port, uint32_t rights)
{
	return add_rule(&set->ports, port, NULL, rights);
}

static int copy_rules(struct tree *to, const struct tree *from)
{
	tree_for_each(rule, from, struct landlock_rule, node)
		if (add_rule(to, rule->node.key, rule->dentry, rule->rights))
			return -ENOMEM;
	return 0;
}

int ruleset_enforce(const struct ruleset *set, struct domain *parent, struct domain **out)
{
	if (parent && parent->depth == LAYERS_MAX)
		return -E2BIG;
	/* A layer that restricts paths forbids moves between directories, whether or not it says so. */
	uint32_t handled = set->handled_on_paths ? set->handled_on_paths | RIGHT_REFER : 0;
	struct ruleset *layer = ruleset_new(handled, set->handled_on_ports, set->domain.scopes);
	if (!layer)
		return -ENOMEM;
	if (copy_rules(&layer->paths, &set->paths) || copy_rules(&layer->ports, &set->ports)) {
		domain_put(&layer->domain);
		return -ENOMEM;
	}
	layer->domain.parent = domain_get(parent);
	layer->domain.depth = parent ? parent->depth + 1 : 1;
	*out = &layer->domain;
	return 0;
}

bool landlock_exempts(const struct caller *c, const struct path *path)
{
	if (!path->mount || (!path->dentry->parent && !path_is_mount_root(path)))
		return true;
	for (size_t i = 0; i < INTERNAL_COUNT; i++)
		if (path->mount == c->vfs->internal[i].mount)
			return true;
	return false;
}

bool landlock_restricts_paths(const struct cred *cred)
{
	for_each_layer(layer, cred) if (layer->handled_on_paths) return true;
	return false;
}

static uint32_t rights_at(const struct tree *rules, uint64_t key)
{
	const struct landlock_rule *rule = find_rule(rules, key);
	return rule ? rule->rights : 0;
}

/* As in Linux, a rule on a directory that a mount hides does not reach into that mount. */
static uint32_t granted_by(const struct ruleset *layer, struct path at)
{
	uint32_t granted = RIGHTS_ON_PATHS & ~layer->handled_on_paths;
	while (at.dentry && granted != RIGHTS_ON_PATHS) {
		granted |= rights_at(&layer->paths, (uintptr_t)at.dentry->inode);
		while (path_is_mount_root(&at)) {
			if (!at.mount->parent)
				return granted;
			at = (struct path){ at.mount->parent, at.mount->point };
		}
		at.dentry = at.dentry->parent;
	}
	return granted;
}

static uint32_t denied(const struct caller *c, const struct path *path)
{
	uint32_t rights = 0;
	if (!c->cred->domain || landlock_exempts(c, path))
		return 0;
	for_each_layer(layer, c->cred) rights |= RIGHTS_ON_PATHS & ~granted_by(layer, *path);
	return rights;
}

int landlock_check(const struct caller *c, const struct path *path, uint32_t rights)
{
	return denied(c, path) & rights ? -EACCES : 0;
}

static uint32_t right_to_make(mode_t mode)
{
	switch (mode & S_IFMT) {
	case S_IFDIR:
		return RIGHT_MAKE_DIR;
	case S_IFLNK:
		return RIGHT_MAKE_SYM;
	case S_IFCHR:
		return RIGHT_MAKE_CHAR;
	case S_IFBLK:
		return RIGHT_MAKE_BLOCK;
	case S_IFIFO:
		return RIGHT_MAKE_FIFO;
	case S_IFSOCK:
		return RIGHT_MAKE_SOCK;
	default:
		return RIGHT_MAKE_REG;
	}
}

int landlock_check_make(const struct caller *c, const struct path *dir, mode_t mode)
{
	return landlock_check(c, dir, right_to_make(mode));
}

int landlock_check_port(const struct caller *c, uint16_t port, uint32_t right)
{
	for_each_layer(layer, c->cred) if (right & layer->handled_on_ports &
					   ~rights_at(&layer->ports, port)) return -EACCES;
	return 0;
}

int landlock_check_open(const struct caller *c, struct file *f)
{
	mode_t mode = f->inode->mode;
	uint32_t needed = f->writable ? RIGHT_WRITE_FILE : 0;
	if (f->readable)
		needed |= S_ISDIR(mode) ? RIGHT_READ_DIR : RIGHT_READ_FILE;
	f->landlock_denied = denied(c, &f->path);
	if (!S_ISCHR(mode) && !S_ISBLK(mode))
		f->landlock_denied &= ~RIGHT_IOCTL_DEV;
	return f->landlock_denied & needed ? -EACCES : 0;
}

static uint32_t right_to_remove(const struct inode *inode)
{
	if (!inode)
		return 0;
	return S_ISDIR(inode->mode) ? RIGHT_REMOVE_DIR : RIGHT_REMOVE_FILE;
}

/* Whether any layer would allow more on the file in its new directory than it does now. */
static bool gains_rights(const struct cred *cred, const struct inode *inode, const struct path *old_dir,
			 const struct path *new_dir)
{
	uint32_t relevant = S_ISDIR(inode->mode) ? RIGHTS_ON_PATHS : RIGHTS_ON_FILES;
	for_each_layer(layer, cred)
	{
		uint32_t before = granted_by(layer, *old_dir) | rights_at(&layer->paths, (uintptr_t)inode);
		if (granted_by(layer, *new_dir) & ~before & relevant)
			return true;
	}
	return false;
}

/* EXDEV tells a program such as mv that copying the file may still work. */
int landlock_check_move(const struct caller *c, const struct landlock_move *m)
{
	uint32_t in_old = m->exchanges ? right_to_make(m->to->mode) : 0,
		 in_new = right_to_make(m->from->mode);
	if (m->removes) {
		in_old |= right_to_remove(m->from);
		in_new |= right_to_remove(m->to);
	}
	uint32_t denied_in_old = denied(c, m->old_dir), denied_in_new = denied(c, m->new_dir);
	if (denied_in_old & in_old || denied_in_new & in_new)
		return -EACCES;
	if (m->old_dir->dentry == m->new_dir->dentry)
		return 0;
	if ((denied_in_old | denied_in_new) & RIGHT_REFER ||
	    gains_rights(c->cred, m->from, m->old_dir, m->new_dir))
		return -EXDEV;
	return m->exchanges && gains_rights(c->cred, m->to, m->new_dir, m->old_dir) ? -EXDEV : 0;
}

static void *snapshot_ruleset(struct snapshot *s, void *object)
{
	struct domain *domain = object ?: &((struct ruleset *)snapshot_made(s, ruleset_new(0, 0, 0)))->domain;
	struct ruleset *set = container_of(domain, struct ruleset, domain);
	SNAP_HOLD(s, "parent", domain, domain->parent);
	SNAP_WITHIN(s, "depth", domain->depth, 0, LAYERS_MAX);
	snap_check(s, !domain->parent || domain->parent->depth + 1 == domain->depth, "depth");
	SNAP(s, "scopes", domain->scopes);
	SNAP(s, "handled_on_paths", set->handled_on_paths);
	SNAP(s, "handled_on_ports", set->handled_on_ports);
	return domain;
}

static void link_ruleset(struct snapshot *s, void *object)
{
	struct ruleset *set = container_of(object, struct ruleset, domain);
	SNAP_TREE(s, "path", rule, &set->paths, struct landlock_rule, node) {
		struct dentry *d = snap_need(s, "dentry", dentry, rule->dentry);
		uint32_t rights = snap_up_to(s, "rights", rule->rights, UINT32_MAX);
		if (s->loading)
			snapshot_try(s, ruleset_allow_path(set, d, rights), "add a rule");
	}
	SNAP_TREE(s, "port", rule, &set->ports, struct landlock_rule, node) {
		uint16_t port = snap_up_to(s, "number", rule->node.key, UINT16_MAX);
		uint32_t rights = snap_up_to(s, "rights", rule->rights, UINT32_MAX);
		if (s->loading)
			snapshot_try(s, ruleset_allow_port(set, port, rights), "add a rule");
	}
}

SNAPSHOT_TYPE(domain, landlock, NULL, snapshot_ruleset, link_ruleset);
