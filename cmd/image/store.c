/* Locks the store, and adds and removes its directories and names. */
#include "cmd/image/store.h"

#include <stdio.h>
#include <sys/file.h>

#include "cmd/image/stream.h"
#include "host/error.h"
#include "host/file.h"
#include "host/path.h"
#include "hostfilter/host.h"

static bool make_directories(const char *path)
{
	if (!mkdir(path, 0700) || errno == EEXIST)
		return true;
	return errno == ENOENT && make_directories(path_parent(path)) &&
	       (!mkdir(path, 0700) || errno == EEXIST);
}

static int write_new(const char *store, const char *path, const char *text)
{
	char *draft = text_of("%s/drafts/XXXXXX", store);
	AUTO_FD fd = mkostemp(draft, O_CLOEXEC);
	if (fd < 0)
		return store_failed(-errno);
	int err = write_fully(fd, text, strlen(text), 0) ?: (int)host_result(rename(draft, path));
	if (err)
		unlink(draft);
	return store_failed(err);
}

/* Pruning empties these folders, so a directory that has other things in them must not be taken over. */
static int make_store(const char *store)
{
	static const char *const folders[] = { "drafts", "downloads", "layers", "images", "names" };
	bool is_new = !path_has_entry(store, "format");
	for (size_t i = 0; i < ARRAY_SIZE(folders) && is_new; i++)
		if (path_has_entry(store, folders[i]) && !path_has_entry(store, "format"))
			return error_set(
				"\"%s\" is not an image store, and is not empty; set XDG_DATA_HOME to "
				"a new directory",
				store);
	if (is_new) { /* a link has its text at once, whatever stops this process or the machine */
		const char *version = text_of(IMAGE_STORE_FORMAT "%d", IMAGE_STORE_VERSION);
		if (symlink(version, path_join(store, "format")) && errno != EEXIST)
			return store_failed(-errno);
	}
	for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
		if (!make_directories(path_join(store, folders[i])))
			return store_failed(-errno);
	return 0;
}

static void empty_folder(const char *folder)
{
	AUTO_DIR dir = opendir(folder);
	for (const struct dirent *entry; (entry = directory_next(dir));)
		host_tree_remove(path_join(folder, entry->d_name));
}

void store_drop_drafts(const char *store)
{
	empty_folder(path_join(store, "drafts"));
}

const char *store_lock(enum store_lock purpose)
{
	const char *store = image_store_checked();
	if (!store)
		return NULL;
	int lock = make_directories(store) ? open(store, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
	if (lock < 0)
		error_set("cannot make the image store \"%s\": %m; set XDG_DATA_HOME to a directory of "
			  "your own",
			  store);
	if (lock < 0 || make_store(store))
		return NULL;
	if (!flock(lock, LOCK_EX | LOCK_NB))
		store_drop_drafts(store);
	else if (purpose == STORE_REMOVE)
		say("waiting for another sentry-image to end");
	if (!flock(lock, purpose == STORE_ADD ? LOCK_SH : LOCK_EX))
		return store;
	error_set("cannot lock the image store \"%s\": %m", store);
	return NULL;
}

char *store_layer_directory(const char *store, const char *diff_id)
{
	return text_of("%s/layers/%s", store, digest_digits(diff_id));
}

bool store_has_layer(const char *store, const char *diff_id)
{
	const char *directory = store_layer_directory(store, diff_id);
	return path_has(directory, "entries") && !image_store_may_have_lost(directory);
}

char *store_new_draft(const char *store)
{
	char *draft = mkdtemp(text_of("%s/drafts/XXXXXX", store));
	if (!draft)
		store_failed(-errno);
	return draft;
}

int store_new_scratch(const char *store)
{
	char *path = text_of("%s/drafts/XXXXXX", store);
	int fd = mkostemp(path, O_CLOEXEC);
	if (fd < 0)
		return store_failed(-errno);
	unlink(path);
	return fd;
}

int store_discard(const char *store, const char *directory)
{
	const char *draft = store_new_draft(store);
	/* On a full disk there may be no room even for that. */
	const char *doomed = draft && !rename(directory, draft) ? draft : directory;
	error_take();
	if (draft && doomed != draft)
		rmdir(draft);
	if (doomed == directory) { /* without these it no longer counts */
		unlink(path_join(directory, "index"));
		unlink(path_join(directory, "entries"));
	}
	return host_tree_remove(doomed) ? 0 : error_set("cannot remove \"%s\": %m", directory);
}

int store_publish(const char *draft, const char *directory)
{
	int err = (int)host_result(symlink(image_boot_id(), path_join(draft, IMAGE_UNFLUSHED)));
	err = err ?: (int)host_result(rename(draft, directory));
	if (err)
		host_tree_remove(draft);
	return err == -ENOTEMPTY || err == -EEXIST ? 0 : store_failed(err);
}

int store_set_name(const char *store, const struct image_name *name)
{
	return write_new(store, image_name_file(store, name->name), image_name_record(name));
}

static void list_unflushed(const char *folder, const char ***marks, size_t *count)
{
	AUTO_DIR dir = opendir(folder);
	for (const struct dirent *entry; (entry = directory_next(dir));) {
		const char *directory = path_join(folder, entry->d_name);
		if (path_has_entry(directory, IMAGE_UNFLUSHED) && !image_store_may_have_lost(directory))
			*APPEND(*marks, *count) = path_join(directory, IMAGE_UNFLUSHED);
	}
}

/* Waiting for the disk would often take longer than the unpacking. The process that does holds no lock and
 * none of the caller's streams. */
void store_flush_later(const char *store)
{
	const char **marks = NULL;
	size_t count = 0;
	list_unflushed(path_join(store, "layers"), &marks, &count);
	list_unflushed(path_join(store, "images"), &marks, &count);
	if (!count || fork()) {
		free(marks);
		return;
	}
	setsid();
	closefrom(0);
	if (!chdir("/") && !syncfs(open(store, O_RDONLY | O_DIRECTORY)))
		for (size_t i = 0; i < count; i++)
			unlink(marks[i]);
	_exit(EXIT_SUCCESS);
}
