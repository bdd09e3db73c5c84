/* Sends requests to a stub's two service threads: the spawner, which forks and makes threads, and the mapper,
 * which runs batches of host calls that change the guest's memory. */
#include <linux/futex.h>
#include <sys/mman.h>

#include "platform/internal.h"

enum { REQUESTS_PER_STEP = 4 }; /* the most that one call below adds */

union fd_control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

void spawner_ask(struct space *s, int kind, int slot)
{
	struct request_page *requests = s->requests;
	requests->spawn_kind = kind;
	requests->spawn_offset = slot_offset(slot);
	requests->spawn_stack = (struct abi_stack){ .base = requests->slots_base + slot_offset(slot),
						    .size = SLOT_STACK_BYTES };
	requests->spawn_serial++;
	if (s->pid)
		host_futex(&requests->spawn_serial, FUTEX_WAKE, 1, NULL);
}

int spawner_answer(struct space *s, struct stub_reply *reply)
{
	union fd_control control = { 0 };
	struct msghdr message = { .msg_iov = &(struct iovec){ reply, sizeof *reply },
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = CMSG_LEN(sizeof(int)) };
	ssize_t size = UNLOCKED(host_recvmsg(s->socket, &message, 0));
	if (size == FAILURE_MESSAGE_BYTES)
		return -EAGAIN;
	/* After a lost answer the two are out of step, and after a lost listener its thread is out of
	 * control. */
	if (size != sizeof *reply || message.msg_flags & MSG_CTRUNC) {
		space_kill(s);
		return -ESRCH;
	}
	int fd = -EBADF;
	if (message.msg_controllen)
		memcpy(&fd, CMSG_DATA(&control.header), sizeof fd);
	return fd;
}

static void keep_result(struct space *s, long result)
{
	if (s->result >= 0)
		s->result = result;
}

static void flush(struct space *s)
{
	const struct platform_ops *ops = s->platform->ops;
	if (s->requests->count && s->takes_requests) {
		ops->post_requests(s);
		keep_result(s, ops->await_requests(s));
	}
	s->requests->count = 0;
}

static void add(struct space *s, struct stub_request request)
{
	s->requests->list[s->requests->count++] = request;
}

static void add_last(struct space *s, struct stub_request request)
{
	add(s, request);
	if (s->requests->count > STUB_REQUESTS_MAX - REQUESTS_PER_STEP)
		flush(s);
}

void space_begin(struct space *s)
{
	const struct platform_ops *ops = s->platform->ops;
	mutex_lock(&s->lock);
	s->takes_requests = s->takes_requests || !ops->start_requests || !ops->start_requests(s);
	s->result = s->takes_requests ? 0 : -ENOMEM;
	if (s->in_flight)
		keep_result(s, ops->await_requests(s));
	s->in_flight = false;
	s->requests->count = 0;
	if (s->warm.wipe_due)
		mapper_unmap(s, 0, s->platform->info.top);
	s->warm.wipe_due = false;
}

long space_commit(struct space *s)
{
	flush(s);
	long result = s->result;
	if (result < 0) { /* a file may not have arrived, and a mapping may not be as it was recorded */
		s->files = (struct sent_files){ 0 };
		s->warm.key = 0;
	}
	mutex_unlock(&s->lock);
	return result;
}

static bool send_file(struct space *s, const struct space_file *file)
{
	union fd_control control = { .header = { CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS } };
	memcpy(CMSG_DATA(&control.header), &file->fd, sizeof file->fd);
	struct msghdr message = { .msg_control = &control, .msg_controllen = sizeof control };
	if (!s->takes_requests || host_sendmsg(s->socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
		return false;
	/* The header is read-only in the stub. So recvmsg fails, but only after it has installed the file. */
	s->requests->receive = (struct msghdr){ .msg_control = (void *)(STUB_SCRATCH + SCRATCH_OUTPUT),
						.msg_controllen = sizeof control };
	add(s, (struct stub_request){ __NR_close, { FD_FILE } });
	add(s, (struct stub_request){ __NR_recvmsg | STUB_REQUEST_UNCHECKED,
				      { FD_SOCKET, STUB_REQUESTS + REQUESTS_RECEIVE, MSG_DONTWAIT } });
	s->files.last = file->id;
	return true;
}

/* Returns the stub's descriptor for the file, or -1. */
static int provide_file(struct space *s, const struct space_file *file)
{
	struct sent_files *files = &s->files;
	for (int i = 0; file->lasting && i < KEPT_FILES; i++)
		if (files->kept[i] == file->id)
			return FD_KEPT + i;
	if (file->id == files->last)
		return FD_FILE;
	if (!send_file(s, file))
		return -1;
	if (file->lasting && s->platform->keeps_files) {
		size_t i = files->kept_count++ % KEPT_FILES;
		files->kept[i] = file->id;
		add(s, (struct stub_request){ __NR_dup2, { FD_FILE, FD_KEPT + i } });
	}
	return FD_FILE;
}

static void check_range(const struct space *s, uint64_t addr, uint64_t size)
{
	assert(addr <= s->platform->info.top && size <= s->platform->info.top - addr);
}

/* The kernel reads guest memory as another process does, which takes PROT_READ. */
static uint64_t host_prot(int prot)
{
	return prot ? prot | PROT_READ : PROT_NONE;
}

void space_map(struct space *s, uint64_t addr, uint64_t size, int prot, int flags,
	       const struct space_file *file)
{
	check_range(s, addr, size);
	if (warm_claim(s, addr, size, prot, flags, file))
		return;
	int fd = file ? provide_file(s, file) : 0;
	if (fd < 0) {
		keep_result(s, -ENOMEM);
		return;
	}
	flags |= MAP_FIXED | (file ? 0 : MAP_ANONYMOUS);
	add_last(s, (struct stub_request){
			    __NR_mmap, { addr, size, host_prot(prot), flags, fd, file ? file->offset : 0 } });
}

void mapper_unmap(struct space *s, uint64_t addr, uint64_t size)
{
	add_last(s, (struct stub_request){ __NR_munmap, { addr, size } });
}

void mapper_discard(struct space *s, uint64_t addr, uint64_t size)
{
	add_last(s, (struct stub_request){ __NR_madvise, { addr, size, MADV_DONTNEED } });
}

static void begin_change(struct space *s, uint64_t addr, uint64_t size)
{
	check_range(s, addr, size);
	warm_forget(s, addr, size);
}

void space_unmap(struct space *s, uint64_t addr, uint64_t size)
{
	begin_change(s, addr, size);
	mapper_unmap(s, addr, size);
}

void space_protect(struct space *s, uint64_t addr, uint64_t size, int prot)
{
	begin_change(s, addr, size);
	add_last(s, (struct stub_request){ __NR_mprotect, { addr, size, host_prot(prot) } });
}

void space_remap(struct space *s, uint64_t addr, uint64_t size, uint64_t to, uint64_t new_size, bool keep_old)
{
	begin_change(s, addr, size);
	begin_change(s, to, new_size);
	uint64_t flags = (to == addr ? 0 : MREMAP_MAYMOVE | MREMAP_FIXED) | (keep_old ? MREMAP_DONTUNMAP : 0);
	add_last(s, (struct stub_request){ __NR_mremap, { addr, size, new_size, flags, to } });
}

void space_advise(struct space *s, uint64_t addr, uint64_t size, int advice)
{
	begin_change(s, addr, size);
	add_last(s, (struct stub_request){ __NR_madvise, { addr, size, advice } });
}

void space_mincore(struct space *s, uint64_t addr, uint64_t size, gaddr_t vector)
{
	check_range(s, addr, size);
	check_range(s, vector.raw, size / PAGE_BYTES);
	add_last(s, (struct stub_request){ __NR_mincore, { addr, size, vector.raw } });
}

long space_compare_exchange(struct space *s, gaddr_t word, uint32_t expected, uint32_t desired)
{
	check_range(s, word.raw, sizeof expected);
	space_begin(s);
	add(s, (struct stub_request){ STUB_COMPARE_EXCHANGE, { word.raw, expected, desired } });
	return space_commit(s);
}

/* As process_vm_readv or process_vm_writev, by way of the arena. Between space_begin and space_commit. */
static size_t bounce_copy(struct space *s, bool to_guest, char *buf, struct iovec range)
{
	struct request_page *requests = s->requests;
	size_t done = 0;
	for (size_t size = 0, moved = 0; done < range.iov_len && moved == size; done += moved) {
		size = MIN(range.iov_len - done, STUB_BOUNCE_BYTES);
		requests->bounce_range = (struct iovec){ (char *)range.iov_base + done, size };
		if (to_guest)
			memcpy(requests->bounce, buf + done, size);
		add(s, (struct stub_request){
			       to_guest ? __NR_preadv2 : __NR_pwritev2,
			       { FD_ARENA, STUB_REQUESTS + offsetof(struct request_page, bounce_range), 1,
				 slot_offset(s->requests_slot) + offsetof(struct request_page, bounce) } });
		flush(s);
		moved = MIN((size_t)MAX(s->result, 0), size);
		if (!to_guest)
			memcpy(buf + done, requests->bounce, moved);
		memset(requests->bounce, 0, size); /* the space's next process can read it */
	}
	return done;
}

size_t mapper_copy(struct space *s, bool to_guest, void *buf, const struct iovec *ranges, size_t count)
{
	size_t done = 0, wanted = 0;
	space_begin(s);
	for (size_t i = 0; i < count && done == wanted; i++) {
		wanted += ranges[i].iov_len;
		done += bounce_copy(s, to_guest, (char *)buf + done, ranges[i]);
	}
	space_commit(s);
	return done;
}

/* A thread's clock can be read only from inside its process. The guest can falsify the reading. */
uint64_t mapper_thread_cpu_ns(struct space *s, pid_t tid)
{
	struct timespec time = { 0 };
	struct iovec local = { &time, sizeof time },
		     output = { (void *)(STUB_SCRATCH + SCRATCH_OUTPUT), sizeof time };
	space_begin(s);
	add(s, (struct stub_request){ __NR_clock_gettime,
				      { thread_cpu_clock(tid), (uint64_t)output.iov_base } });
	flush(s);
	if (s->pid && copy_forbidden(host_process_vm_copy(s->pid, false, local, &output, 1)))
		bounce_copy(s, false, local.iov_base, output);
	return space_commit(s) < 0 || !timespec_valid(time) ? 0 : timespec_to_ns(time);
}

void mapper_wipe(struct space *s)
{
	WITH_MUTEX(&s->lock);
	s->requests->count = 0;
	warm_wipe(s);
	add(s, (struct stub_request){ __NR_dup2, { FD_ARENA, FD_FILE } });
	add(s, (struct stub_request){ __NR_madvise, { STUB_SCRATCH, PAGE_BYTES, MADV_DONTNEED } });
	s->files.last = 0;
	s->in_flight = true;
	UNLOCKED((s->platform->ops->post_requests(s), 0));
}

void mapper_move_vdso(struct space *s, uint64_t distance)
{
	uint64_t pieces = s->platform->vdso_pieces, end = STUB_VDSO + (pieces & UINT8_MAX) * PAGE_BYTES;
	for (; pieces; pieces >>= 8) {
		uint64_t size = (pieces & UINT8_MAX) * PAGE_BYTES;
		end -= size;
		add_last(s, (struct stub_request){
				    __NR_mremap,
				    { end, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, end + distance } });
	}
}

void mapper_map_vdso(struct space *s, const struct space_file *file, uint64_t size)
{
	int fd = provide_file(s, file);
	add_last(s, (struct stub_request){ __NR_mmap,
					   { STUB_VDSO, size, PROT_READ | PROT_EXEC,
					     MAP_PRIVATE | MAP_FIXED_NOREPLACE, fd } });
}
