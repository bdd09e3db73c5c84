/* Compares the paths of host nodes with those of a view's hidden files and mount points. */
#include "fs/host/path_rules.h"

#include "common/heap.h"
#include "fs/host/hidden.h"
#include "fs/host/host.h"
#include "fs/mount_tree.h"

const char *path_rest_below(const char *path, const char *top)
{
	size_t length = top[1] ? strlen(top) : 0;
	return !strncmp(path, top, length) && path[length] == '/' && path[length + 1] ? path + length : NULL;
}

int path_rules_add_mount(struct mount *outer, const struct mount *m)
{
	struct grant *grant = grant_of(outer->fs);
	const struct path root = mount_root(outer);
	AUTO_BUFFER path = { 0 };
	path_print_names(mount_point(m), &root, &path);
	struct covered_file *file = path.failed ? NULL : kalloc(sizeof *file + path.size + 1);
	if (!file)
		return -ENOMEM;
	const struct host_node *node = host_node_behind(m->point->inode);
	if (node)
		file->id = node->id;
	file->name = strrchr(strcpy(file->path, path.data), '/') + 1;
	list_append(&grant->covered_files, &file->link);
	return 0;
}

bool host_entry_is_read_only(const struct host_node *dir, const char *name)
{
	char path[PATH_MAX] __attribute__((uninitialized));
	list_for_each(file, &dir->grant->covered_files, struct covered_file, link)
		if (!strcmp(file->name, name) && host_entry_path("/", dir, name, path, sizeof path) > 0 &&
		    !strcmp(file->path, path))
			return true;
	return false;
}

bool host_entry_is_hidden(const struct host_node *dir, const char *name, struct host_id id)
{
	const struct grant *grant = dir->grant;
	char path[PATH_MAX] __attribute__((uninitialized));
	if (grant_hides(grant, dir->id, name, id))
		return true;
	return grant->source && hidden_index_has_name(&grant->hidden, name) &&
	       host_entry_path(grant->source, dir, name, path, sizeof path) > 0 &&
	       hidden_index_has_path(&grant->hidden, path);
}

/* Whether the host has a file at `rest` below `top` that is neither `first` nor hidden by its identity. If
 * the host cannot say, it may have. */
static bool has_new_file(struct host_node *top, const char *rest, struct host_id first)
{
	AUTO(host_node) dir = top;
	dir->refs++;
	for (;;) {
		char name[NAME_MAX + 1];
		size_t length = strcspn(++rest, "/");
		*(char *)mempcpy(name, rest, MIN(length, NAME_MAX)) = '\0';
		rest += length;
		struct statx st;
		int fd = host_node_dir_fd(dir);
		int err = fd < 0 ? fd : host_statx(fd, name, &st);
		if (err)
			return err != -ENOENT;
		struct host_id id = host_id_of(&st);
		if (!*rest)
			return memcmp(&id, &first, sizeof id) != 0 &&
			       !grant_hides(dir->grant, dir->id, name, id);
		if (!S_ISDIR(st.stx_mode))
			return false;
		AUTO(host_node) parent = steal(dir);
		if (host_node_for(parent, name, &st, &dir))
			return true;
	}
}

static bool hides_new_file(struct host_node *dir)
{
	const struct grant *grant = dir->grant;
	char top[PATH_MAX];
	if (!grant->source || host_entry_path(grant->source, dir->parent, dir->name, top, sizeof top) < 0)
		return false;
	for (size_t i = 0; i < grant->hidden.count; i++) {
		const char *rest = path_rest_below(grant->hidden.by_path[i]->path, top);
		if (rest && has_new_file(dir, rest, (struct host_id){ 0 }))
			return true;
	}
	return false;
}

bool path_rules_forbid_move(struct host_node *dir)
{
	char top[PATH_MAX];
	if (host_entry_path("/", dir->parent, dir->name, top, sizeof top) < 0)
		return false;
	list_for_each(file, &dir->grant->covered_files, struct covered_file, link) {
		const char *rest = path_rest_below(file->path, top);
		if (rest && has_new_file(dir, rest, file->id))
			return true;
	}
	return hides_new_file(dir);
}
