/* POSIX message queues. */
#include <mqueue.h>
#include <poll.h>
#include <semaphore.h>
#include <sys/resource.h>

#include "tests/guest/proc_text.h"

enum { MESSAGES = 3, SIZE = 16 };

static const struct mq_attr small = { .mq_maxmsg = MESSAGES, .mq_msgsize = SIZE };

static const char *own_name(void)
{
	return formatted("/guest-test-%d", getpid());
}

static mqd_t open_unlinked(int flags)
{
	mqd_t q = OK(mq_open(own_name(), O_RDWR | O_CREAT | O_EXCL | flags, 0600, &small));
	OK(mq_unlink(own_name()));
	return q;
}

TEST(a_name_leads_to_one_queue)
{
	const char *name = own_name();
	char text[SIZE];
	FAILS(mq_open(name, O_RDONLY), ENOENT);
	FAILS(mq_open("/a/b", O_RDONLY | O_CREAT, 0600, NULL), EACCES);
	FAILS(mq_open(name, O_RDONLY | O_CREAT, 0600, &(struct mq_attr){ .mq_maxmsg = 1 }), EINVAL);
	mqd_t reader = OK(mq_open(name, O_RDONLY | O_CREAT, 0600, &small)),
	      writer = OK(mq_open(name, O_WRONLY));
	FAILS(mq_open(name, O_RDONLY | O_CREAT | O_EXCL, 0600, NULL), EEXIST);
	OK(mq_unlink(name));
	FAILS(mq_unlink(name), ENOENT);
	EQUAL(fcntl(reader, F_GETFD), FD_CLOEXEC);
	FAILS(mq_send(reader, "x", 1, 0), EBADF);
	OK(mq_send(writer, "x", 1, 0));
	EQUAL(mq_receive(reader, text, SIZE, NULL), 1);
	FAILS(mq_send(OK(creat("file", 0600)), "x", 1, 0), EBADF);
}

TEST(the_most_urgent_message_comes_first)
{
	mqd_t q = open_unlinked(O_NONBLOCK);
	char text[SIZE + 1] = { 0 };
	unsigned priority;
	OK(mq_send(q, "a", 1, 1));
	OK(mq_send(q, "b", 1, 9));
	OK(mq_send(q, "c", 1, 1));
	FAILS(mq_send(q, "d", 1, 1), EAGAIN);
	FAILS(mq_send(q, text, SIZE + 1, 1), EMSGSIZE);
	FAILS(mq_send(q, text, 1, 32768), EINVAL);
	FAILS(mq_receive(q, text, SIZE - 1, NULL), EMSGSIZE);
	for (const char *want = "bac"; *want; want++) {
		EQUAL(mq_receive(q, text, SIZE, &priority), 1);
		CHECK(*text == *want && priority == (*want == 'b' ? 9 : 1));
	}
	FAILS(mq_receive(q, text, SIZE, NULL), EAGAIN);
}

TEST(a_queue_blocks_polls_and_reports)
{
	mqd_t q = open_unlinked(O_NONBLOCK);
	char text[80] = { 0 };
	struct mq_attr attr;
	struct pollfd wanted = { q, POLLIN };
	OK(mq_setattr(q, &(struct mq_attr){ 0 }, &attr));
	EQUAL(attr.mq_flags, O_NONBLOCK);
	FAILS(mq_timedreceive(q, text, SIZE, NULL, &(struct timespec){ 1 }), ETIMEDOUT);
	FAILS(mq_timedreceive(q, text, SIZE, NULL, &(struct timespec){ 0, -1 }), EINVAL);
	EQUAL(poll(&wanted, 1, 0), 0);
	pid_t child = SPAWN(OK(mq_send(q, "hello", 5, 0)));
	EQUAL(poll(&wanted, 1, -1), 1);
	OK(mq_getattr(q, &attr));
	CHECK(!attr.mq_flags && attr.mq_curmsgs == 1 && attr.mq_maxmsg == MESSAGES &&
	      attr.mq_msgsize == SIZE);
	OK(read(q, text, sizeof text - 1));
	CHECK(!strncmp(text, "QSIZE:5 ", 8));
	EQUAL(wait_for(child), 0);
}

TEST(a_notice_comes_once_as_a_signal)
{
	mqd_t q = open_unlinked(0);
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL,
				  .sigev_signo = SIGUSR1,
				  .sigev_value.sival_int = 42 };
	sigset_t set;
	siginfo_t info;
	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	OK(sigprocmask(SIG_BLOCK, &set, NULL));
	OK(mq_notify(q, &event));
	FAILS(mq_notify(q, &event), EBUSY);
	OK(mq_send(q, "", 0, 0));
	EQUAL(sigwaitinfo(&set, &info), SIGUSR1);
	CHECK(info.si_code == SI_MESGQ && info.si_int == 42 && info.si_pid == getpid());
	OK(mq_notify(q, &event));
	OK(mq_notify(q, NULL));
	OK(mq_notify(q, &event));
}

static void post(union sigval value)
{
	sem_post(value.sival_ptr);
}

TEST(a_notice_can_start_a_thread)
{
	mqd_t q = open_unlinked(0);
	sem_t told;
	OK(sem_init(&told, 0, 0));
	OK(mq_notify(q, &(struct sigevent){ .sigev_notify = SIGEV_THREAD,
					    .sigev_notify_function = post,
					    .sigev_value.sival_ptr = &told }));
	OK(mq_send(q, "", 0, 0));
	OK(sem_wait(&told));
}

TEST(queues_count_against_a_limit)
{
	OK(setrlimit(RLIMIT_MSGQUEUE, &(struct rlimit){ 1, 1 }));
	FAILS(mq_open(own_name(), O_RDWR | O_CREAT, 0600, &small), EMFILE);
}
