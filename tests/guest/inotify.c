/* Watching files. */
#include <poll.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>

#include "tests/guest/scratch.h"

/* Takes the next event, which must be this one, and gives its cookie. */
static uint32_t expect(int queue, int watch, uint32_t mask, const char *name)
{
	union {
		struct inotify_event event;
		char bytes[2 * sizeof(struct inotify_event)];
	} one;
	OK(read(queue, &one, *name ? sizeof one : sizeof one.event));
	EQUAL(one.event.mask, mask);
	EQUAL(one.event.wd, watch);
	SAME_STRING(one.event.len ? one.event.name : "", name);
	return one.event.cookie;
}

static void expect_nothing(int queue)
{
	EQUAL(poll(&(struct pollfd){ queue, POLLIN }, 1, 0), 0);
}

static int new_queue(void)
{
	return OK(inotify_init1(IN_NONBLOCK));
}

TEST(a_directory_hears_of_a_files_whole_life)
{
	int queue = new_queue(), dir = OK(inotify_add_watch(queue, ".", IN_ALL_EVENTS));
	put_file("a", "text");
	text_of("a");
	OK(chmod("a", 0600));
	OK(rename("a", "b"));
	OK(unlink("b"));
	const uint32_t masks[] = { IN_CREATE, IN_OPEN,	 IN_MODIFY,	   IN_CLOSE_WRITE,
				   IN_OPEN,   IN_ACCESS, IN_CLOSE_NOWRITE, IN_ATTRIB };
	for (size_t i = 0; i < sizeof masks / sizeof *masks; i++)
		expect(queue, dir, masks[i], "a");
	uint32_t cookie = expect(queue, dir, IN_MOVED_FROM, "a");
	CHECK(cookie && expect(queue, dir, IN_MOVED_TO, "b") == cookie);
	expect(queue, dir, IN_DELETE, "b");
	expect_nothing(queue);
}

TEST(a_file_is_deleted_when_it_is_last_closed)
{
	put_file("a", "");
	int fd = OK(open("a", O_RDONLY)), queue = new_queue();
	int file = OK(inotify_add_watch(queue, "a", IN_MOVE_SELF | IN_DELETE_SELF | IN_ATTRIB));
	OK(rename("a", "b"));
	OK(unlink("b"));
	expect(queue, file, IN_MOVE_SELF, "");
	expect(queue, file, IN_ATTRIB, "");
	expect_nothing(queue);
	OK(close(fd));
	expect(queue, file, IN_DELETE_SELF, "");
	expect(queue, file, IN_IGNORED, "");
	FAILS(inotify_rm_watch(queue, file), EINVAL);
}

TEST(a_removed_directory_ends_its_watch_before_its_parent_hears)
{
	OK(mkdir("dir", 0755));
	int queue = new_queue(), parent = OK(inotify_add_watch(queue, ".", IN_DELETE));
	int child = OK(inotify_add_watch(queue, "dir", IN_DELETE_SELF));
	OK(rmdir("dir"));
	expect(queue, child, IN_DELETE_SELF, "");
	expect(queue, child, IN_IGNORED, "");
	expect(queue, parent, IN_DELETE | IN_ISDIR, "dir");
}

TEST(equal_events_fold_and_a_small_buffer_is_refused)
{
	int fd = OK(creat("a", 0644)), queue = new_queue(), size;
	int file = OK(inotify_add_watch(queue, "a", IN_MODIFY));
	FAILS(read(queue, &size, sizeof size), EAGAIN);
	EQUAL(write(fd, "x", 1) + write(fd, "y", 1), 2);
	OK(ioctl(queue, FIONREAD, &size));
	EQUAL(size, sizeof(struct inotify_event));
	FAILS(read(queue, &size, sizeof size), EINVAL);
	OK(inotify_rm_watch(queue, file));
	expect(queue, file, IN_MODIFY, "");
	expect(queue, file, IN_IGNORED, "");
}

TEST(flags_shape_a_watch)
{
	put_file("a", "");
	int queue = new_queue(), file = OK(inotify_add_watch(queue, "a", IN_OPEN));
	FAILS(inotify_add_watch(queue, "a", 0), EINVAL);
	FAILS(inotify_add_watch(queue, "a", IN_OPEN | IN_ONLYDIR), ENOTDIR);
	FAILS(inotify_add_watch(queue, "a", IN_OPEN | IN_MASK_CREATE), EEXIST);
	FAILS(inotify_add_watch(OK(open("a", O_RDONLY)), "a", IN_OPEN), EINVAL);
	expect(queue, file, IN_OPEN, "");
	EQUAL(inotify_add_watch(queue, "a", IN_ATTRIB | IN_ONESHOT | IN_MASK_ADD), file);
	text_of("a");
	text_of("a");
	expect(queue, file, IN_OPEN, "");
	expect(queue, file, IN_IGNORED, "");
	expect_nothing(queue);
}

TEST(an_unlinked_file_can_be_left_out)
{
	put_file("a", "x");
	int fd = OK(open("a", O_RDONLY)), queue = new_queue();
	OK(inotify_add_watch(queue, ".", IN_ACCESS | IN_EXCL_UNLINK));
	OK(unlink("a"));
	text_in(fd);
	expect_nothing(queue);
}

TEST(a_read_waits_for_an_event)
{
	int queue = OK(syscall(SYS_inotify_init)), dir = OK(inotify_add_watch(queue, ".", IN_CREATE));
	pid_t child = SPAWN(OK(mkdir("late", 0755)));
	expect(queue, dir, IN_CREATE | IN_ISDIR, "late");
	EQUAL(wait_for(child), 0);
}

SANDBOX_TEST(a_full_queue_says_so_once) /* the host's limit is a setting */
{
	enum { QUEUE_MAX = 16384 };
	put_file("a", "");
	int queue = new_queue(), file = OK(inotify_add_watch(queue, "a", IN_OPEN | IN_CLOSE));
	for (int i = 0; i < QUEUE_MAX / 2 + 10; i++)
		OK(close(OK(open("a", O_RDONLY))));
	for (int i = 0; i < QUEUE_MAX; i++)
		expect(queue, file, i % 2 ? IN_CLOSE_NOWRITE : IN_OPEN, "");
	expect(queue, -1, IN_Q_OVERFLOW, "");
	expect_nothing(queue);
}
