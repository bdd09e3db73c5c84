/* Saves the vDSO, and builds its proxy. */
#include <elf.h>
#include <sys/auxv.h>

#include "base/core.h"
#include "sentry/snapshot/snapshot.h"
#include "sentry/snapshot/vdso.h"

static const char *const functions[] = { "__vdso_clock_gettime", "__vdso_clock_getres", "__vdso_gettimeofday",
					 "__vdso_time",		 "__vdso_getcpu",	"__vdso_getrandom" };
enum { FUNCTION_COUNT = ARRAY_SIZE(functions), IMAGE_BYTES_MAX = 64 << 10 };

/* The vDSO as guests know it. An entry is 0 if it has no such function. */
struct vdso_image {
	uint64_t entries[FUNCTION_COUNT];
	size_t size;
	uint8_t bytes[];
};

/* The sentry's own is the same file as the stubs'. */
static uint64_t find_host_function(const char *name)
{
	const uint8_t *base = (const uint8_t *)getauxval(AT_SYSINFO_EHDR);
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)base;
	const Elf64_Shdr *sections = base ? (const Elf64_Shdr *)(base + header->e_shoff) : NULL;
	for (size_t i = 0; base && i < header->e_shnum; i++) {
		if (sections[i].sh_type != SHT_DYNSYM)
			continue;
		const Elf64_Sym *symbols = (const Elf64_Sym *)(base + sections[i].sh_offset);
		const char *names = (const char *)base + sections[sections[i].sh_link].sh_offset;
		for (size_t n = 0; n < sections[i].sh_size / sizeof *symbols; n++)
			if (!strcmp(names + symbols[n].st_name, name))
				return symbols[n].st_value;
	}
	return 0;
}

/* The page that follows a proxy's image. */
struct proxy_page {
	struct {
		uint8_t jump[8]; /* to `target` */
		uint64_t target;
	} exits[FUNCTION_COUNT];
	struct timespec offsets[CLOCK_OFFSET_COUNT];
	uint8_t code[128];
};

/* Copied to `code`. The first part is clock_gettime: the host's, and then the clock's offset. */
extern const uint8_t proxy_code[], proxy_missing[], proxy_code_end[];
static_assert(offsetof(struct proxy_page, offsets) == 96 && offsetof(struct proxy_page, code) == 256,
	      "see below");
__asm__(".pushsection .rodata\n"
	"proxy_code:\n"
	"	push %rdi; push %rsi; push %rax\n"
	"	call proxy_code - 256\n"
	"	pop %rsi; pop %rsi; pop %rdi\n"
	"	test %eax, %eax; jnz 1f\n"
	"	cmp $10, %edi; jae 1f\n"
	"	shl $4, %edi\n"
	"	lea proxy_code - 256 + 96(%rip), %rcx\n"
	"	mov (%rcx, %rdi), %rdx; add %rdx, (%rsi)\n"
	"	mov 8(%rcx, %rdi), %rdx; add %rdx, 8(%rsi)\n"
	"	cmpq $1000000000, 8(%rsi); jl 1f\n"
	"	subq $1000000000, 8(%rsi); incq (%rsi)\n"
	"1:	ret\n"
	"proxy_missing:\n"
	"	mov $-38, %rax; ret\n" /* ENOSYS, upon which libc makes the syscall */
	"proxy_code_end:\n"
	".popsection");

static void write_jump(uint8_t *image, uint64_t from, uint64_t to)
{
	int32_t distance = (int32_t)(to - (from + JUMP_BYTES));
	image[from] = 0xe9;
	memcpy(image + from + 1, &distance, sizeof distance);
}

static void build_proxy(const struct vdso_image *image, uint64_t addr, uint64_t host_addr, uint8_t *out)
{
	static const uint8_t jump_through_next[8] = { 0xff, 0x25, 2 }; /* jmp *2(%rip) */
	struct proxy_page *page = mempcpy(out, image->bytes, image->size);
	uint64_t code = image->size + offsetof(struct proxy_page, code);
	memcpy(page->code, proxy_code, proxy_code_end - proxy_code);
	for (size_t clock = 0; clock < CLOCK_OFFSET_COUNT; clock++)
		page->offsets[clock] = timespec_from_ns(clock_offsets[clock]);
	for (size_t i = 0; i < FUNCTION_COUNT; i++) {
		uint64_t host = find_host_function(functions[i]);
		memcpy(page->exits[i].jump, jump_through_next, sizeof jump_through_next);
		page->exits[i].target = host ? host_addr + host : addr + code + (proxy_missing - proxy_code);
		if (image->entries[i])
			write_jump(out, image->entries[i], i ? image->size + i * sizeof *page->exits : code);
	}
}

static void install_proxy(struct snapshot *s, const struct vdso_image *image, uint64_t addr)
{
	const struct container *c = snapshot_container(s);
	size_t size = image->size + PAGE_BYTES;
	long host_addr = space_pool_vacate_vdso(c->pool, addr);
	snapshot_try(s, host_addr, "put the vDSO where it was");
	AUTO_FREE uint8_t *bytes = snapshot_made(s, kalloc(size));
	build_proxy(image, addr, host_addr, bytes);
	struct space_file file = { host_memfd_create("sentry-vdso"), unique_id() };
	snapshot_try(s, file.fd < 0 ? file.fd : host_pwrite(file.fd, bytes, size, 0, 0), "make a vDSO");
	snapshot_try(s, space_pool_map_vdso(c->pool, &file, image->size, size), "map a vDSO");
	host_close(file.fd);
}

void vdso_snapshot(struct snapshot *s, bool clocks_shifted)
{
	struct kernel *k = snapshot_container(s)->kernel;
	const struct platform_info *info = platform_info(k->platform);
	const void *host = (const void *)getauxval(AT_SYSINFO_EHDR);
	struct vdso_image *proxied = k->proxied_vdso;
	uint64_t addr = snap_number(s, "vdso_address", info->vdso), entries[FUNCTION_COUNT];
	struct reader bytes = snap_bytes(s, "vdso", proxied ? proxied->bytes : host, info->vdso_size);
	snap_check(s, bytes.left <= IMAGE_BYTES_MAX && bytes.left % PAGE_BYTES == 0, "vdso");
	for (size_t i = 0; i < FUNCTION_COUNT; i++) {
		entries[i] = snap_number(s, functions[i],
					 proxied ? proxied->entries[i] : find_host_function(functions[i]));
		snap_check(s,
			   !entries[i] || (entries[i] < bytes.left && entries[i] + JUMP_BYTES <= bytes.left),
			   "vdso");
	}
	bool same = addr == info->vdso && bytes.left == info->vdso_size &&
		    (!host || !memcmp(bytes.next, host, bytes.left));
	if (!s->loading || (same && !(host && clocks_shifted)))
		return;
	struct vdso_image *image = k->proxied_vdso = snapshot_made(s, kalloc(sizeof *image + bytes.left));
	memcpy(image->entries, entries, sizeof entries);
	image->size = bytes.left;
	reader_copy(&bytes, image->bytes, image->size);
	install_proxy(s, image, addr);
}
