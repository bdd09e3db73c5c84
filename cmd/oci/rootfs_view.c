/* Gives a proxy process its container's root, for the tools that copy files by way of its pid. */
#include "cmd/oci/rootfs_view.h"

#include <sched.h>
#include <sys/mount.h>

#include "cmd/fatal.h"
#include "cmd/oci/staging.h"
#include "host/file.h"
#include "hostfilter/host.h"

/* A read-only root may lack the mount point. Nothing can be copied in there either. */
static void mount_within(int root, const struct source *source)
{
	AUTO_FD point = host_path_within(root, source->destination);
	if (point < 0)
		return;
	AUTO_FD tree = staging_copy_tree(source);
	if (move_mount(tree, "", point, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH))
		fatal("cannot mount \"%s\" for Podman: %m", source->path);
}

/* pivot_root leaves the old root on top of the new one, from where it is taken off. */
static void enter_own_namespace(const struct sources *sources)
{
	if (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL))
		fatal("cannot make a mount namespace: %m");
	AUTO_FD root = staging_copy_tree(sources->list);
	if (move_mount(root, "", AT_FDCWD, "/", MOVE_MOUNT_F_EMPTY_PATH))
		fatal("cannot mount the root for Podman: %m");
	for (size_t i = 1; i < sources->count; i++)
		mount_within(root, &sources->list[i]);
	if (fchdir(root) || syscall(SYS_pivot_root, ".", ".") || umount2(".", MNT_DETACH))
		fatal("cannot change the root for Podman: %m");
}

void rootfs_view_enter(const struct bundle *b)
{
	AUTO_FD host = open("/", O_PATH | O_CLOEXEC);
	if (config_is_podman(b->config))
		enter_own_namespace(&b->sources);
	else if (chroot(b->sources.list->path))
		fatal("cannot enter \"%s\": %m", b->sources.list->path);
	if (fchdir(host))
		fatal("cannot keep the host's root: %m");
}
