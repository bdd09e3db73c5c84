/* Pseudoterminals: the line discipline, and job control. */
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <termios.h>

#include "tests/guest/files.h"

struct pty {
	int master, slave;
};

static struct pty new_pty(void)
{
	int master = OK(posix_openpt(O_RDWR | O_NOCTTY));
	OK(unlockpt(master));
	return (struct pty){ master, OK(open(ptsname(master), O_RDWR | O_NOCTTY)) };
}

static struct pty controlling_pty(void)
{
	struct pty pty = new_pty();
	OK(setsid());
	OK(ioctl(pty.slave, TIOCSCTTY, 0));
	return pty;
}

#define CHANGE(fd, ...)                         \
	do {                                    \
		struct termios t;               \
		OK(tcgetattr(fd, &t));          \
		__VA_ARGS__;                    \
		OK(tcsetattr(fd, TCSANOW, &t)); \
	} while (0)

/* Linux moves the bytes in the background, and so they may come in pieces. */
static void shows(int master, const char *want)
{
	char text[256] = "";
	for (size_t done = 0; done < strlen(want);)
		done += OK(read(master, text + done, strlen(want) - done));
	SAME_STRING(text, want);
}

static void typing(struct pty pty, const char *keys, const char *echo, const char *line)
{
	put(pty.master, keys);
	shows(pty.master, echo);
	SAME_STRING(got(pty.slave), line);
}

TEST(a_slave_has_a_name_while_its_master_is_open)
{
	int master = OK(posix_openpt(O_RDWR | O_NOCTTY));
	const char *name = ptsname(master);
	FAILS(open(name, O_RDWR | O_NOCTTY), EIO);
	OK(unlockpt(master));
	int slave = OK(ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY));
	SAME_STRING(ttyname(slave), name);
	FAILS(ioctl(slave, TIOCGPTN, &(int){ 0 }), ENOTTY);
	FAILS(lseek(slave, 0, SEEK_SET), ESPIPE);
	CHECK(unlink(name) && (errno == EPERM || errno == EACCES));
	OK(close(master));
	FAILS(access(name, F_OK), ENOENT);
}

TEST(lines_are_edited_and_echoed)
{
	struct pty pty = new_pty();
	typing(pty, "ab\177c\r", "ab\b \bc\r\n", "ac\n");
	typing(pty, "x ab \027y\n", "x ab \b \b\b \b\b \by\r\n", "x y\n");
	typing(pty, "a\001\025b\n", "a^A\b \b\b \b\b \bb\r\n", "b\n");
	typing(pty, "abc\t\177\n", "abc\t\b\b\b\b\b\r\n", "abc\n");
	typing(pty, "\026\003\n", "^\b^C\r\n", "\003\n");
	typing(pty, "ab\022\n", "ab^R\r\nab\r\n", "ab\n");
	CHANGE(pty.slave, t.c_iflag |= IUTF8);
	typing(pty, "a\xc3\xa9\177\n", "a\xc3\xa9\b \b\r\n", "a\n");
	CHANGE(pty.slave, t.c_lflag = (t.c_lflag | ECHOPRT) & ~ECHOKE);
	typing(pty, "abc\177\177d\025e\n", "abc\\cb/d^U\r\ne\r\n", "e\n");
	CHANGE(pty.slave, t.c_lflag = ICANON | ECHONL);
	typing(pty, "secret\n", "\r\n", "secret\n");
}

TEST(a_read_takes_one_line_and_ctrl_d_ends_one)
{
	struct pty pty = new_pty();
	put(pty.master, "one\ntwo\004\004rest");
	shows(pty.master, "one\r\ntworest");
	EQUAL(pending(pty.slave), 7);
	SAME_STRING(got(pty.slave), "one\n");
	EQUAL(read(pty.slave, (char[3]){ 0 }, 3), 3);
	SAME_STRING(got(pty.slave), "");
	EQUAL(events_of(pty.slave), POLLOUT);
	CHANGE(pty.slave, t.c_lflag &= ~ICANON);
	SAME_STRING(got(pty.slave), "rest");
}

TEST(a_line_is_cut_at_4095_bytes)
{
	struct pty pty = new_pty();
	CHANGE(pty.slave, t.c_lflag &= ~ECHO);
	put(pty.master, formatted("%5000d\n", 1));
	EQUAL(strlen(got(pty.slave)), 4096);
}

TEST(input_and_output_are_translated)
{
	struct pty pty = new_pty();
	CHANGE(pty.slave, t.c_oflag |= TAB3 | OLCUC | ONOCR);
	put(pty.slave, "\rab\tc\n");
	shows(pty.master, "AB      C\r\n");
	CHANGE(pty.slave, t.c_iflag = INLCR | IGNCR | ISTRIP, t.c_lflag = ICANON, t.c_cc[VEOL] = ';');
	typing(pty, "\r\n\xe1;", "", "\ra;");
	CHANGE(pty.slave, cfmakeraw(&t));
	put(pty.slave, "a\n");
	typing(pty, "\003", "a\n", "\003");
}

TEST(vmin_and_vtime_end_a_raw_read)
{
	struct pty pty = new_pty();
	CHANGE(pty.slave, cfmakeraw(&t), t.c_cc[VMIN] = 0);
	SAME_STRING(got(pty.slave), "");
	CHANGE(pty.slave, t.c_cc[VTIME] = 1);
	SAME_STRING(got(pty.slave), "");
	CHANGE(pty.slave, t.c_cc[VMIN] = 3);
	typing(pty, "ab", "", "ab");
	CHANGE(pty.slave, t.c_cc[VTIME] = 0);
	put(pty.master, "ab");
	EQUAL(events_of(pty.slave), POLLOUT);
	ONCE_ASLEEP(put(pty.master, "c"));
	SAME_STRING(got(pty.slave), "abc");
}

TEST(output_stops_and_starts)
{
	struct pty pty = new_pty();
	OK(fcntl(pty.slave, F_SETFL, O_NONBLOCK));
	put(pty.master, "\023");
	EQUAL(events_of(pty.slave), 0);
	FAILS(write(pty.slave, "x", 1), EAGAIN);
	put(pty.master, "\021");
	EQUAL(events_of(pty.slave), POLLOUT);
	OK(tcflow(pty.slave, TCOOFF));
	put(pty.master, "\021");
	EQUAL(events_of(pty.slave), 0);
	OK(tcflow(pty.slave, TCOON));
	put(pty.slave, "x");
	FAILS(tcflow(pty.slave, 4), EINVAL);
}

TEST(much_passes_both_ways)
{
	static char block[1 << 18];
	struct pty pty = new_pty();
	CHANGE(pty.slave, cfmakeraw(&t));
	for (int way = 0; way < 2; way++) {
		pid_t writer =
			SPAWN(EQUAL(write(way ? pty.master : pty.slave, block, sizeof block), sizeof block));
		for (size_t done = 0; done < sizeof block;)
			done += OK(read(way ? pty.slave : pty.master, block, sizeof block));
		EQUAL(wait_for(writer), 0);
	}
}

TEST(packet_mode_reports_a_flush)
{
	struct pty pty = new_pty();
	char packet[8];
	put(pty.master, "lost\n");
	shows(pty.master, "lost\r\n");
	OK(ioctl(pty.master, TIOCPKT, &(int){ 1 }));
	OK(tcflush(pty.slave, TCIFLUSH));
	EQUAL(pending(pty.slave), 0);
	EQUAL(events_of(pty.master), POLLIN | POLLPRI | POLLOUT);
	CHECK(read(pty.master, packet, sizeof packet) == 1 && packet[0] == TIOCPKT_FLUSHREAD);
	put(pty.slave, "x");
	CHECK(read(pty.master, packet, sizeof packet) == 2 && packet[0] == TIOCPKT_DATA && packet[1] == 'x');
}

TEST(each_side_sees_the_other_close)
{
	struct pty pty = new_pty();
	put(pty.slave, "last");
	OK(close(pty.slave));
	shows(pty.master, "last");
	EQUAL(events_of(pty.master), POLLOUT | POLLHUP);
	FAILS(read(pty.master, &(char){ 0 }, 1), EIO);
	pty.slave = OK(open(ptsname(pty.master), O_RDWR | O_NOCTTY));
	EQUAL(events_of(pty.master), POLLOUT);

	OK(close(pty.master));
	SAME_STRING(got(pty.slave), "");
	FAILS(write(pty.slave, "x", 1), EIO);
	FAILS(tcgetattr(pty.slave, &(struct termios){ 0 }), EIO);
	EQUAL(events_of(pty.slave), POLLIN | POLLOUT | POLLERR | POLLHUP);
}

TEST(only_a_leader_without_one_gets_a_terminal)
{
	struct pty pty = new_pty();
	FAILS(ioctl(pty.slave, TIOCSCTTY, 0), EPERM);
	OK(setsid());
	FAILS(open("/dev/tty", O_RDWR), ENXIO);
	FAILS(tcgetpgrp(pty.slave), ENOTTY);
	OK(open(ptsname(pty.master), O_RDWR));
	CHECK(tcgetsid(pty.master) == getpid() && tcgetpgrp(pty.slave) == getpid());
	put(OK(open("/dev/tty", O_WRONLY)), "here");
	shows(pty.master, "here");
	FAILS(ioctl(new_pty().slave, TIOCSCTTY, 0), EPERM);
	EQUAL(wait_for(SPAWN(OK(setsid()); FAILS(ioctl(pty.slave, TIOCSCTTY, 0), EPERM))), 0);
	FAILS(tcsetpgrp(pty.slave, getppid()), EPERM);
	signal(SIGHUP, SIG_IGN);
	OK(ioctl(pty.slave, TIOCNOTTY));
	FAILS(open("/dev/tty", O_RDWR), ENXIO);
}

static int stop_signal_of(pid_t child)
{
	int status;
	OK(waitpid(child, &status, WUNTRACED));
	return WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
}

static void become_job(void)
{
	OK(setpgid(0, 0));
	for (int signo = SIGHUP; signo <= SIGTTOU; signo++)
		signal(signo, SIG_DFL);
}

TEST(no_setting_of_a_new_terminal_is_locked)
{
	struct termios locked = { .c_lflag = ECHO };
	OK(ioctl(controlling_pty().slave, TIOCGLCKTRMIOS, &locked));
	EQUAL(locked.c_lflag, 0);
}

TEST(keys_and_resizing_signal_the_foreground)
{
	struct pty pty = controlling_pty();
	pid_t job = SPAWN_ASLEEP(become_job(); catch_signal(SIGWINCH, 0); pause(); put(pty.slave, "resized");
				 pause());
	OK(tcsetpgrp(pty.slave, job));
	OK(ioctl(pty.master, TIOCSWINSZ, &(struct winsize){ 30, 100 }));
	shows(pty.master, "resized");
	struct winsize size;
	CHECK(!ioctl(pty.slave, TIOCGWINSZ, &size) && size.ws_col == 100);
	put(pty.master, "\032");
	EQUAL(stop_signal_of(job), SIGTSTP);
	OK(kill(job, SIGCONT));
	put(pty.master, "\003");
	EQUAL(wait_for(job), 128 + SIGINT);
}

TEST(the_background_is_stopped_or_refused)
{
	struct pty pty = controlling_pty();
	EQUAL(wait_for(SPAWN(become_job(); put(pty.slave, "x"); block_signal(SIGTTIN);
			     FAILS(read(pty.slave, &(char){ 0 }, 1), EIO))),
	      0);
	EQUAL(stop_signal_of(SPAWN(become_job(); tcflush(pty.slave, TCIFLUSH))), SIGTTOU);
	CHANGE(pty.slave, t.c_lflag |= TOSTOP);
	EQUAL(stop_signal_of(SPAWN(become_job(); put(pty.slave, "x"))), SIGTTOU);
	pid_t reader = SPAWN(become_job(); SAME_STRING(got(pty.slave), "yours\n"));
	EQUAL(stop_signal_of(reader), SIGTTIN);
	OK(tcsetpgrp(pty.slave, reader));
	OK(kill(reader, SIGCONT));
	put(pty.master, "yours\n");
	EQUAL(wait_for(reader), 0);
}

TEST(closing_the_master_hangs_up_the_leader)
{
	struct pty pty = new_pty();
	pid_t leader = SPAWN_ASLEEP(signal(SIGHUP, SIG_DFL); close(pty.master); OK(setsid());
				    OK(ioctl(pty.slave, TIOCSCTTY, 0)); pause());
	OK(close(pty.master));
	EQUAL(wait_for(leader), 128 + SIGHUP);
}

TEST(the_leaders_exit_hangs_up_the_foreground)
{
	struct ends alive = pipe_with(0);
	struct pty pty = new_pty();
	EQUAL(wait_for(SPAWN(signal(SIGHUP, SIG_DFL); OK(setsid()); OK(ioctl(pty.slave, TIOCSCTTY, 0));
			     if (!OK(fork())) pause())),
	      0);
	OK(close(alive.out));
	SAME_STRING(got(alive.in), "");
}

ROOT_TEST(vhangup_kills_the_open_files_but_not_the_terminal)
{
	struct pty pty = controlling_pty();
	signal(SIGHUP, SIG_IGN);
	int again = OK(open(ptsname(pty.master), O_PATH));
	OK(vhangup());
	FAILS(write(pty.slave, "x", 1), EIO);
	put(OK(open(formatted("/proc/self/fd/%d", again), O_WRONLY)), "x");
	give_up_root();
	FAILS(vhangup(), EPERM);
}

ROOT_TEST(each_devpts_has_numbers_of_its_own_and_serves_the_ptmx_beside_it)
{
	OK(unshare(CLONE_NEWNS));
	OK(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	OK(mount("none", ".", "tmpfs", 0, NULL));
	OK(chdir(get_current_dir_name()));
	OK(mknod("ptmx", S_IFCHR | 0600, makedev(5, 2)));
	OK(mkdir("pts", 0700));
	FAILS(open("ptmx", O_RDWR), ENODEV);
	FAILS(mount("none", "pts", "devpts", 0, "colour=red"), EINVAL);
	OK(mount("none", "pts", "devpts", 0, "newinstance,gid=5,mode=640,max=2"));
	OK(open("pts/ptmx", O_RDWR));
	OK(open("ptmx", O_RDWR));
	FAILS(open("ptmx", O_RDWR), ENOSPC);
	struct stat status;
	OK(stat("pts/1", &status));
	CHECK(status.st_gid == 5 && status.st_mode == (S_IFCHR | 0640));
	FAILS(mkdir("pts/other", 0700), EPERM);
}

TEST(the_old_termio_calls_change_the_same_settings)
{
	struct pty pty = new_pty();
	struct { /* glibc has had no `struct termio` since 2.42 */
		unsigned short c_iflag, c_oflag, c_cflag, c_lflag;
		unsigned char c_line, c_cc[8];
	} old;
	struct termios now;
	OK(ioctl(pty.slave, TCGETA, &old));
	old.c_lflag &= ~ECHO;
	old.c_cc[VINTR] = 'x';
	OK(ioctl(pty.slave, TCSETA, &old));
	OK(tcgetattr(pty.slave, &now));
	CHECK(!(now.c_lflag & ECHO) && now.c_lflag & ICANON && now.c_cc[VINTR] == 'x');
}
