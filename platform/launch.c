/* Chooses the platform and starts the first stub, for kernel_new. This runs before lockdown, and so may call
 * libc freely. */
#include <elf.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "common/heap.h"
#include "platform/cpu_x86_64.h"
#include "platform/internal.h"

#ifndef MFD_EXEC
#define MFD_EXEC 0x10 /* Linux 6.3 */
#endif

enum { VDSO_MARGIN = 16 << 20 }; /* its data pages lie just below it */

extern const char stub_image[], stub_image_end[];

static bool host_older_than(int major, int minor)
{
	struct utsname host;
	char *rest;
	if (uname(&host))
		return true;
	long host_major = strtol(host.release, &rest, 10);
	return host_major != major ? host_major < major : strtol(rest + 1, NULL, 10) < minor;
}

static __attribute__((noinline)) int open_image(void)
{
	int fd = memfd_create("sentry-stub", MFD_CLOEXEC | MFD_EXEC);
	if (fd < 0 && errno == EINVAL)
		fd = memfd_create("sentry-stub", MFD_CLOEXEC);
	if (fd < 0)
		return -errno;
	ssize_t size = stub_image_end - stub_image;
	if (write(fd, stub_image, size) == size)
		return fd;
	close(fd);
	return -ENOSPC;
}

static _Noreturn void exec_stub(int image, int socket, int arena)
{
	/* A limitless stack would make the host lay memory out from the bottom, vDSO and all. */
	struct rlimit stack;
	if (!getrlimit(RLIMIT_STACK, &stack) && stack.rlim_cur > 8 << 20) {
		stack.rlim_cur = 8 << 20;
		setrlimit(RLIMIT_STACK, &stack);
	}
	enum { FD_IMAGE = FD_HANDOVER };
	int from[] = { [FD_SOCKET] = socket, [FD_ARENA] = arena, [FD_FILE] = arena, [FD_IMAGE] = image };
	for (int fd = 0; fd <= FD_IMAGE; fd++)
		from[fd] = fcntl(from[fd], F_DUPFD, FD_IMAGE + 1);
	for (int fd = 0; fd <= FD_IMAGE; fd++)
		if (dup3(from[fd], fd, fd == FD_IMAGE ? O_CLOEXEC : 0) < 0)
			_exit(errno);
	if (!close_range(FD_IMAGE + 1, ~0U, 0))
		execveat(FD_IMAGE, "", (char *[]){ "sentry-stub", NULL }, (char *[]){ NULL }, AT_EMPTY_PATH);
	_exit(errno);
}

static int start_zygote(struct platform *p)
{
	int sockets[2], image = open_image();
	if (image < 0)
		return image;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets))
		return -errno;
	p->zygote->socket = sockets[0];
	pid_t pid = vfork();
	if (!pid)
		exec_stub(image, sockets[1], p->arena.fd);
	int err = pid < 0 ? -errno : 0;
	close(image);
	close(sockets[1]);
	if (err)
		return err;

	struct stub_reply hello;
	ssize_t size = recv(sockets[0], &hello, sizeof hello, 0);
	if (size < 0)
		return -errno;
	if (size != sizeof hello) {
		int status = 0;
		host_wait4(pid, &status, 0, NULL);
		return WIFEXITED(status) ? -WEXITSTATUS(status) : -EPERM;
	}
	p->info.vdso = hello.value;
	p->vdso_pieces = hello.pid;
	uint64_t ceiling = p->info.vdso ? MIN(p->info.vdso - VDSO_MARGIN, STUB_BASE) : STUB_BASE;
	p->info.top = align_down(ceiling - ARENA_BYTES, 1UL << 21);
	return space_register(p->zygote, pid);
}

/* The stubs' vDSO is the same file as ours. */
static uint64_t vdso_size(void)
{
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	return header ? page_up(header->e_shoff + (uint64_t)header->e_shnum * header->e_shentsize) : 0;
}

/* A host that refuses would otherwise seem to have killed the guest. */
static int try_tracing(pid_t stub)
{
	long err = host_ptrace(PTRACE_SEIZE, stub, 0, NULL) ?: host_ptrace(PTRACE_INTERRUPT, stub, 0, NULL);
	if (!err)
		host_wait4(stub, NULL, __WALL, NULL);
	return (int)(err ?: host_ptrace(PTRACE_DETACH, stub, 0, NULL));
}

int platform_new(const char *name, size_t fd_limit, struct platform **out, const char **why)
{
	*why = "find the platform";
	const struct platform_ops *ops =
		strcmp(name, ptrace_platform.name) ? &seccomp_platform : &ptrace_platform;
	if (strcmp(name, ops->name) != 0)
		return -EINVAL;
	*why = cpu_missing_feature();
	if (*why)
		return -ENOTSUP;

	*why = "make the memory that is shared with guest threads";
	struct platform *p = kalloc(sizeof *p);
	if (!p)
		return -ENOMEM;
	p->ops = ops;
	p->info.has_fast_path = ops == &seccomp_platform;
	p->info.name = p->ops->name;
	p->info.vdso_size = vdso_size();
	p->keeps_files = fd_limit >= FD_KEPT + KEPT_FILES;
	p->receive_outlives_thread = host_older_than(6, 11);
	/* At most, two slots go with three descriptors: a space's socket, its mapper and one thread. */
	int err = arena_open(&p->arena, fd_limit * 2 / 3);
	if (err)
		return err;

	*why = "start the stub that hosts guest code (it needs seccomp, and to run from a memfd)";
	p->zygote = space_alloc(p); /* its requests are the first slot, where the stub looks for them */
	int shared_slot = p->zygote ? arena_take(&p->arena) : -ENOMEM;
	if (shared_slot >= 0 && p->info.has_fast_path)
		p->info.shared = (struct stub_shared *)arena_slot(&p->arena, shared_slot);
	err = shared_slot >= 0 ? start_zygote(p) : -ENOMEM;
	if (!err && ops == &ptrace_platform) {
		*why = "trace a stub, as the ptrace platform must";
		err = try_tracing(p->zygote->pid);
	}
	*out = p;
	return err;
}

const struct platform_info *platform_info(const struct platform *p)
{
	return &p->info;
}
