/* A lookup that the sentry makes ahead, because it has often followed another call, leaves no trace and is
 * never out of date. */
#include <sys/inotify.h>

#include "tests/guest/turns.h"

enum { ROUNDS = 200 };

static void make_files(void)
{
	for (int i = 0; i < ROUNDS; i++)
		OK(close(file_with(formatted("%d", i), "old")));
}

static void stat_and_read(int number, const char *text)
{
	const char *name = formatted("%d", number);
	EQUAL(size_of(name), 3);
	int fd = OK(open(name, O_RDONLY));
	SAME_STRING(got(fd), text);
	OK(close(fd));
}

static void learn_stat_and_open(void)
{
	make_files();
	for (int i = 1; i < ROUNDS; i++)
		stat_and_read(i, "old");
}

TEST(a_file_that_changes_between_its_stat_and_its_open_is_read_anew)
{
	share_turn();
	pid_t child = MEANWHILE(OK(close(file_with("new", "new"))); OK(rename("new", "0")));
	learn_stat_and_open();
	EQUAL(size_of("0"), 3);
	pass_turn(1);
	SAME_STRING(got(OK(open("0", O_RDONLY))), "new");
	EQUAL(wait_for(child), 0);
}

TEST(an_open_that_is_not_made_takes_no_descriptor_and_no_access)
{
	struct stat before, after;
	warm_up();
	learn_stat_and_open();
	int lowest = OK(dup(0));
	OK(close(lowest));
	OK(stat("0", &before));
	EQUAL(dup(0), lowest);
	OK(stat("0", &after));
	EQUAL(after.st_atim.tv_nsec, before.st_atim.tv_nsec);
	OK(fcntl(OK(open("0", O_RDWR)), F_SETLEASE, F_WRLCK));
}

TEST(an_open_that_is_not_made_is_no_event)
{
	warm_up();
	learn_stat_and_open();
	int watch = OK(inotify_init1(IN_NONBLOCK));
	OK(inotify_add_watch(watch, ".", IN_ALL_EVENTS));
	EQUAL(size_of("0"), 3);
	EQUAL(pending(watch), 0);
}

TEST(an_open_that_is_not_made_wakes_no_writer_of_a_fifo)
{
	OK(mkfifo("fifo", 0600));
	warm_up();
	learn_stat_and_open();
	EQUAL(size_of("fifo"), 0);
	FAILS(open("fifo", O_WRONLY | O_NONBLOCK), ENXIO);
}

TEST(the_checks_after_each_commit_see_what_is_there)
{
	warm_up();
	int database = file_with("db", "");
	for (int i = 1; i <= ROUNDS; i++) {
		bool has_log = i % 50 == 0;
		int journal = file_with("journal", "x");
		int dir = OK(open(".", O_RDONLY));
		OK(fdatasync(dir));
		OK(close(dir));
		put(database, "x");
		OK(close(journal));
		OK(has_log ? rename("journal", "log") : unlink("journal"));
		EQUAL(size_of("journal"), -ENOENT);
		EQUAL(size_of("log"), has_log ? 1 : -ENOENT);
		EQUAL(size_of("db"), i);
		if (has_log)
			OK(unlink("log"));
	}
}
