/* Finds how an image file system differs from its image, for saved changes and for new images. What the guest
 * has changed is pinned in the dentry cache, so as a rule only that is walked. */
#include "common/heap.h"
#include "fs/dir.h"
#include "fs/image/inode.h"
#include "fs/layer/reach.h"
#include "fs/provisional.h"

#define NO_NODE UINT32_MAX

struct walker {
	struct caller *caller;
	const struct image_index *index;
	image_visitor *visit;
	void *context;
	bool seeks_links; /* a file with several names has changed, and they may be anywhere */
	bool incomplete;
	char path[LAYER_PATH_MAX];
};

/* A directory on the way. One that has not changed is visited only when something below it is. */
struct level {
	struct level *above; /* NULL for the root, which is never visited */
	struct dentry *dir;
	uint32_t lower; /* the image's directory at the same path, or NO_NODE */
	size_t path_length;
	int depth;
	bool visited;
};

static int walk_directory(struct walker *w, struct level *level);

static int visit_level(struct walker *w, struct level *level)
{
	if (!level->above || level->visited)
		return 0;
	level->visited = true;
	int err = visit_level(w, level->above);
	char next = w->path[level->path_length];
	w->path[level->path_length] = '\0';
	err = err ?: w->visit(w->context, w->path, level->dir);
	w->path[level->path_length] = next;
	return err;
}

/* The sandbox has made it, as it makes /etc/resolv.conf and mount points, and the guest has left it alone. */
static bool is_scaffolding(const struct dentry *d)
{
	if (dentry_is_provisional(d))
		return true;
	return d->from_view && !memcmp(&d->inode->ctime, &d->inode->btime, sizeof d->inode->ctime);
}

static bool differs(const struct dentry *d, uint32_t lower)
{
	struct image_status status = image_status_of(d->inode);
	if (!status.in_image)
		return !is_scaffolding(d);
	return status.claimed || status.node != lower;
}

/* Sockets and devices mean nothing once their sandbox is gone. */
static bool is_lasting(mode_t mode)
{
	return S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode) || S_ISFIFO(mode);
}

static int walk_name(struct walker *w, struct level *level, const char *name)
{
	size_t length = level->path_length + !!level->above + strlen(name);
	if (length >= sizeof w->path || level->depth >= LAYER_DEPTH_MAX) {
		w->incomplete = true;
		return 0;
	}
	char *end = w->path + level->path_length;
	stpcpy(level->above ? stpcpy(end, "/") : end, name);

	uint32_t lower = NO_NODE;
	AUTO(dentry) d = NULL;
	int err = level->lower == NO_NODE ? -ENOENT : image_lookup(w->index, level->lower, name, &lower);
	if (!err || err == -ENOENT)
		err = dentry_lookup(w->caller, level->dir, name, &d);
	if (err && err != -ENOENT)
		return err;
	if (d && S_ISDIR(d->inode->mode)) {
		bool over_directory = lower != NO_NODE && S_ISDIR(w->index->nodes[lower].mode);
		struct level below = { level, d, over_directory ? lower : NO_NODE, length, level->depth + 1 };
		err = differs(d, lower) ? visit_level(w, &below) : 0;
		return err ?: walk_directory(w, &below);
	}
	if (d && !differs(d, lower))
		return 0;
	bool stays = d && is_lasting(d->inode->mode);
	if (!stays && (lower == NO_NODE || (d && image_status_of(d->inode).node == lower)))
		return 0;
	return visit_level(w, level) ?: w->visit(w->context, w->path, stays ? d : NULL);
}

static bool may_have_changed(const struct walker *w, const struct filesystem *fs, uint32_t node)
{
	const struct inode *inode = image_inode_find(fs, node);
	return S_ISDIR(w->index->nodes[node].mode) || (inode && image_status_of(inode).claimed);
}

/* Lists those names of an image's directory that the cache and the directory `except` lack. */
static int list_uncached(struct walker *w, const struct level *level, uint32_t dir, uint32_t except, bool all,
			 struct listing *out)
{
	for (uint64_t position = 0; dir != NO_NODE && position < w->index->nodes[dir].size; position++) {
		const char *name;
		uint32_t node, other;
		int err = image_entry_read(w->index, dir, position, &name, &node);
		if (err)
			return err;
		if (dentry_find(level->dir, name))
			continue;
		if (except != NO_NODE && !image_lookup(w->index, except, name, &other))
			continue;
		if (all || may_have_changed(w, level->dir->fs, node))
			listing_add(out, name, 0, 0);
	}
	return 0;
}

/* A lookup may evict any sibling, so the names are listed before one is walked. */
static int walk_directory(struct walker *w, struct level *level)
{
	AUTO_LISTING names = { 0 };
	list_for_each(child, &level->dir->children, struct dentry, sibling)
		listing_add(&names, child->name, 0, 0);
	struct image_status status = image_status_of(level->dir->inode);
	uint32_t own = status.in_image ? status.node : NO_NODE;
	bool moved = own != level->lower;
	int err = moved || w->seeks_links ? list_uncached(w, level, own, NO_NODE, moved, &names) : 0;
	if (!err && moved)
		err = list_uncached(w, level, level->lower, own, true, &names);
	if (!err && listing_failed(&names))
		err = -ENOMEM;
	for (size_t i = 0; !err && i < listing_count(&names); i++)
		err = walk_name(w, level, listing_at(&names, i).name);
	return err;
}

/* A file in a directory that has moved is saved anew, so its other names must be too, or they would no longer
 * be the same file. */
static int claim_if_linked(void *context, const char *path, struct dentry *d)
{
	if (d && !S_ISDIR(d->inode->mode) && d->inode->nlink > 1)
		dentry_claim(d);
	return 0;
}

int image_visit_changes(struct caller *c, struct filesystem *fs, image_visitor *visit, void *context,
			bool *incomplete)
{
	AUTO_FREE struct walker *w = kalloc(sizeof *w);
	if (!w)
		return -ENOMEM;
	w->caller = c;
	w->index = image_index_of(fs);
	w->visit = claim_if_linked;
	struct level root = { .dir = fs->root, .lower = IMAGE_ROOT };
	int err = walk_directory(w, &root);
	w->visit = visit;
	w->context = context;
	w->seeks_links = !list_empty(&fs->kept);
	err = err ?: walk_directory(w, &root);
	*incomplete |= w->incomplete;
	return err;
}
