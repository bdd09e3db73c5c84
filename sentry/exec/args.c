/* Copies in a new program's arguments and environment for execve, within Linux's size limits. */
#include "sentry/exec/exec.h"

enum { STRING_MAX = 32 * PAGE_BYTES, ARGS_MIN_LIMIT = 32 * PAGE_BYTES, ARGS_MAX_LIMIT = 6 << 20 };

/* The guest's strings usually lie together, and each copy is a host call, so they are read by the page. */
struct page_cache {
	uint64_t addr;
	bool valid;
	char bytes[PAGE_BYTES];
};

static int load_page(struct task *t, struct page_cache *cache, uint64_t addr)
{
	if (!cache->valid || cache->addr != page_down(addr)) {
		cache->addr = page_down(addr);
		cache->valid = !copy_in(t, cache->bytes, gaddr(cache->addr), PAGE_BYTES);
	}
	return cache->valid ? 0 : -EFAULT;
}

static int read_pointer(struct task *t, struct page_cache *cache, uint64_t addr, uint64_t *out)
{
	if (addr % PAGE_BYTES > PAGE_BYTES - sizeof *out)
		return copy_in(t, out, gaddr(addr), sizeof *out);
	if (load_page(t, cache, addr))
		return -EFAULT;
	memcpy(out, cache->bytes + addr % PAGE_BYTES, sizeof *out);
	return 0;
}

static int read_string(struct task *t, struct page_cache *cache, uint64_t addr, struct buffer *out)
{
	for (size_t length = 0; !load_page(t, cache, addr + length);) {
		const char *part = cache->bytes + (addr + length) % PAGE_BYTES;
		size_t left = cache->bytes + PAGE_BYTES - part, text = strnlen(part, left);
		length += text;
		if (length >= STRING_MAX)
			return -E2BIG;
		buffer_append(out, part, text + (text < left));
		if (text < left)
			return out->failed ? -ENOMEM : 0;
	}
	return -EFAULT;
}

static size_t cost(const struct strings *s)
{
	return s->bytes.size + s->count * sizeof(uint64_t);
}

static int read_strings(struct task *t, struct strings *out, gaddr_t array, size_t limit)
{
	struct page_cache pointers = { 0 }, text = { 0 };
	for (uint64_t at = array.raw, string; array.raw; at += sizeof string) {
		int err = read_pointer(t, &pointers, at, &string);
		if (err || !string)
			return err;
		err = read_string(t, &text, string, &out->bytes);
		out->count++;
		if (err || cost(out) > limit)
			return err ?: -E2BIG;
	}
	return 0;
}

size_t exec_args_limit(const struct task *t)
{
	return MAX(MIN(t->process->rlimits[RLIMIT_STACK].rlim_cur / 4, ARGS_MAX_LIMIT), ARGS_MIN_LIMIT);
}

static int add_string(struct strings *s, const char *text)
{
	buffer_append(&s->bytes, text, strlen(text) + 1);
	s->count++;
	return s->bytes.failed ? -ENOMEM : 0;
}

int exec_args_from_guest(struct task *t, struct exec_args *args, gaddr_t argv, gaddr_t envp)
{
	size_t limit = exec_args_limit(t);
	int err = read_strings(t, &args->argv, argv, limit);
	err = err ?: read_strings(t, &args->envp, envp, limit - cost(&args->argv));
	return err || args->argv.count ? err : add_string(&args->argv, ""); /* Linux never starts with none */
}

int exec_args_from_kernel(struct exec_args *args, const char *const *argv, const char *const *envp)
{
	while (*argv)
		add_string(&args->argv, *argv++);
	while (*envp)
		add_string(&args->envp, *envp++);
	return args->argv.bytes.failed || args->envp.bytes.failed ? -ENOMEM : 0;
}

int exec_args_replace_first(struct exec_args *args, const char *const *with, size_t count)
{
	struct strings old = args->argv;
	size_t first = strlen(old.bytes.data) + 1;
	args->argv = (struct strings){ .count = old.count - 1 };
	for (size_t i = 0; i < count; i++)
		add_string(&args->argv, with[i]);
	buffer_append(&args->argv.bytes, old.bytes.data + first, old.bytes.size - first);
	buffer_free(&old.bytes);
	return args->argv.bytes.failed ? -ENOMEM : 0;
}

void exec_args_free(struct exec_args *args)
{
	buffer_free(&args->argv.bytes);
	buffer_free(&args->envp.bytes);
}
