/* Copies between the terminal of a foreground process and this command's standard streams. */
#include "cmd/oci/relay.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "host/file.h"

enum { STEP_BYTES = 4096, LAST_STEPS_MAX = 256 };

static struct {
	int master;
	bool raw, input_ended, output_ended;
	struct termios callers_modes;
	char typed[STEP_BYTES]; /* what the terminal has yet to take */
	size_t typed_size;
} relay = { .master = -1 };

bool relay_is_open(void)
{
	return relay.master >= 0;
}

void relay_close(void)
{
	close(relay.master);
	relay.master = -1;
}

void relay_copy_size(void)
{
	struct winsize size;
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO && relay_is_open(); fd++)
		if (!ioctl(fd, TIOCGWINSZ, &size) && size.ws_row && !ioctl(relay.master, TIOCSWINSZ, &size))
			return;
}

/* Output that goes to a file or a pipe gets no carriage returns. */
void relay_open(int master)
{
	struct termios modes;
	relay.master = master;
	fcntl(master, F_SETFL, O_NONBLOCK);
	relay_copy_size();
	if (isatty(STDOUT_FILENO) || tcgetattr(master, &modes))
		return;
	modes.c_oflag &= ~ONLCR;
	tcsetattr(master, TCSANOW, &modes);
}

/* If the output reaches this terminal by way of a pipe, it has only line feeds. */
static void make_raw(void)
{
	pid_t foreground = tcgetpgrp(STDIN_FILENO);
	bool in_background = foreground > 0 && foreground != getpgrp();
	if (relay.raw || in_background || tcgetattr(STDIN_FILENO, &relay.callers_modes))
		return;
	struct termios modes = relay.callers_modes;
	cfmakeraw(&modes);
	if (!isatty(STDOUT_FILENO))
		modes.c_oflag = relay.callers_modes.c_oflag;
	relay.raw = !tcsetattr(STDIN_FILENO, TCSANOW, &modes);
}

static void show(const char *bytes, size_t size)
{
	while (size) {
		ssize_t done = write(STDOUT_FILENO, bytes, size);
		if (done < 0 && errno != EAGAIN)
			return;
		if (done < 0)
			poll(&(struct pollfd){ STDOUT_FILENO, POLLOUT }, 1, -1);
		bytes += MAX(done, 0);
		size -= MAX(done, 0);
	}
}

/* Returns whether there was any. */
static bool copy_output(void)
{
	char bytes[STEP_BYTES];
	ssize_t size = read(relay.master, bytes, sizeof bytes);
	relay.output_ended = !size || (size < 0 && errno != EAGAIN);
	show(bytes, MAX(size, 0));
	return size > 0;
}

static void take_input(void)
{
	ssize_t size = read(STDIN_FILENO, relay.typed, sizeof relay.typed);
	relay.input_ended = !size || (size < 0 && errno != EAGAIN);
	relay.typed_size = MAX(size, 0);
}

static void give_input(void)
{
	ssize_t done = write(relay.master, relay.typed, relay.typed_size);
	if (done <= 0)
		return;
	relay.typed_size -= done;
	memmove(relay.typed, relay.typed + done, relay.typed_size);
}

void relay_run(int signals)
{
	if (!relay_is_open())
		return;
	make_raw();
	for (bool signalled = false; !signalled;) {
		struct pollfd watched[] = {
			{ signals, POLLIN },
			{ relay.input_ended || relay.typed_size ? -1 : STDIN_FILENO, POLLIN },
			{ relay.output_ended ? -1 : relay.master,
			  relay.typed_size ? POLLIN | POLLOUT : POLLIN },
		};
		poll(watched, ARRAY_SIZE(watched), -1);
		signalled = watched[0].revents;
		if (watched[1].revents)
			take_input();
		if (watched[2].revents & POLLOUT)
			give_input();
		if (watched[2].revents & ~POLLOUT)
			copy_output();
	}
}

/* What the process has started may go on writing, so there is a bound. */
void relay_finish(void)
{
	for (int left = LAST_STEPS_MAX; left && relay_is_open() && copy_output(); left--)
		continue;
	if (relay.raw)
		tcsetattr(STDIN_FILENO, TCSADRAIN, &relay.callers_modes);
}
