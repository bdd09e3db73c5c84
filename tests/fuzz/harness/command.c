/* Catches exit, and keeps track of the heap. */
#include "tests/fuzz/harness/command.h"

#include <fcntl.h>
#include <sanitizer/lsan_interface.h>
#include <setjmp.h>
#include <time.h>
#include <unistd.h>

#include "host/protection/scratch.h"
#include "tests/fuzz/harness/fuzz.h"
#include "tests/wrap.h"

enum { BLOCKS_MAX = 1 << 22 };

/* gcc lacks their header. */
int __sanitizer_get_ownership(const volatile void *block);
int __sanitizer_install_malloc_and_free_hooks(void (*allocated)(const volatile void *block, size_t size),
					      void (*freed)(const volatile void *block));

static _Thread_local bool running;
static jmp_buf exited;
static int exit_status;
static void *blocks[BLOCKS_MAX];
static size_t block_count;

int __lsan_is_turned_off(void)
{
	return true;
}

static void note_block(const volatile void *block, size_t size)
{
	if (running && block_count < BLOCKS_MAX)
		blocks[block_count++] = (void *)block;
}

static void ignore_block(const volatile void *block)
{
}

WRAP(void, exit, (int status))
{
	if (!running)
		real_exit(status);
	exit_status = status;
	longjmp(exited, 1);
}

/* libc allocates these when it first needs them, and keeps them. */
__attribute__((constructor)) static void set_up(void)
{
	static char output[BUFSIZ];
	setvbuf(stdout, output, _IOFBF, sizeof output);
	tzset();
	__sanitizer_install_malloc_and_free_hooks(note_block, ignore_block);
}

int run_as_command(void (*body)(struct reader input), struct reader input)
{
	int first_free = open("/", O_PATH);
	close(first_free);
	exit_status = 0;
	running = true;
	if (!setjmp(exited))
		body(input);
	running = false;
	scratch_free(); /* its list must not outlast the blocks */
	while (block_count--)
		if (__sanitizer_get_ownership(blocks[block_count]))
			free(blocks[block_count]);
	block_count = 0;
	closefrom(first_free);
	return exit_status;
}
