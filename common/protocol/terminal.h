/* The argument of a MESSAGE_TERMINAL. It is apart because <termios.h> clashes with the kernel's header. */
#pragma once

#include <asm/termbits.h>
#include <sys/ioctl.h>

union tty_arg {
	struct termios2 termios;
	struct winsize size;
	int value;
};
