/* Rewriting code so that its syscalls take the fast path.
 *
 * An instruction just before a `syscall` is replaced by a jump to a trampoline, which runs the rest of the
 * way, loads the address after the `syscall`, and jumps to the stub. The `syscall` itself stays, and so does
 * every other boundary between instructions: a restarted call, or one that the stub declines, traps as
 * before. */
#include "platform/rewrite.h"

#include "platform/stub/fast_path.h"

enum { SYSCALL_BYTES = 2, TRAMPOLINE_BYTES = 36, MOVED_MAX_BYTES = 22 };
enum { MARGIN_BYTES = 28 }; /* the patterns look this far to either side */
enum {
	OP_POP = 0x58,
	OP_MOV_EAX = 0xb8,
	OP_RETURN = 0xc3,
	OP_JUMP = 0xe9,
	OP_SHORT_JUMP = 0xeb,
	OP_TRAP = 0xcc,
	REX = 0x40,
	REX_B = 0x41,
	REX_W = 0x48,
};

#define BYTES(...) ((const uint8_t[]){ __VA_ARGS__ })
#define MATCHES(at, ...) (!memcmp(at, BYTES(__VA_ARGS__), sizeof BYTES(__VA_ARGS__)))

static int64_t place_of(const struct rewriter *r, const uint8_t *at)
{
	bool in_text = at >= r->text && at < r->text + r->text_size;
	return in_text ? r->distance + (at - r->text) : at - r->trampolines;
}

/* Writes an instruction that ends in a 32-bit displacement, and returns its end. */
static uint8_t *emit(const struct rewriter *r, uint8_t *at, const uint8_t *opcode, size_t size,
		     const uint8_t *target)
{
	int32_t displacement =
		(int32_t)(place_of(r, target) - (place_of(r, at) + (int64_t)(size + sizeof displacement)));
	return mempcpy(mempcpy(at, opcode, size), &displacement, sizeof displacement);
}

/* Makes the trampoline for the `length` bytes before the syscall at `site`, and a jump to it at `from`. */
static bool divert(struct rewriter *r, uint8_t *from, const uint8_t *site, size_t length)
{
	if (!r->trampolines_used) { /* the first holds the address of the stub */
		memset(r->trampolines, OP_TRAP, r->trampolines_size);
		memcpy(r->trampolines, &(uint64_t){ STUB_FAST_PATH }, sizeof(uint64_t));
		r->trampolines_used = TRAMPOLINE_BYTES;
	}
	if (r->trampolines_used + TRAMPOLINE_BYTES > r->trampolines_size)
		return false;
	uint8_t *trampoline = r->trampolines + r->trampolines_used;
	uint8_t *at = mempcpy(trampoline, site - length, length);
	at = emit(r, at, BYTES(0x48, 0x8d, 0x0d), 3, site + SYSCALL_BYTES); /* lea ...(%rip), %rcx */
	emit(r, at, BYTES(0xff, 0x25), 2, r->trampolines);		    /* jmp *...(%rip) */
	emit(r, from, BYTES(OP_JUMP), 1, trampoline);
	r->trampolines_used += TRAMPOLINE_BYTES;
	return true;
}

/* Alignment padding after a `ret`, with room for a jump, that a short jump that ends at `from` can reach. */
static uint8_t *find_padding(const struct rewriter *r, uint8_t *from)
{
	enum { LONGEST_PADDING = 16 };
	for (uint8_t *at = from; at < from + INT8_MAX && at + LONGEST_PADDING < r->text + r->text_size;
	     at++) {
		if (MATCHES(at - 1, OP_RETURN, OP_TRAP, OP_TRAP, OP_TRAP, OP_TRAP, OP_TRAP))
			return at;
		size_t length = MATCHES(at, 0x0f, 0x1f, 0x44, 0, 0)	       ? 5
				: MATCHES(at, 0x66, 0x0f, 0x1f, 0x44, 0, 0)    ? 6
				: MATCHES(at, 0x0f, 0x1f, 0x80, 0, 0, 0, 0)    ? 7
				: MATCHES(at, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0) ? 8
									       : 0;
		if (length && at[-1] == OP_RETURN && (at + length - r->text) % 8 == 0)
			return at;
	}
	return NULL;
}

/* An opcode whose constant, after a displacement of the size that `mode` gives, makes five bytes in all. */
static bool ends_like_mov_eax(uint8_t opcode, uint8_t mode)
{
	if (mode >> 6 == 1)
		return opcode == 0x81 || (opcode == 0xc7 && !(mode & 0x38));
	return mode >> 6 == 2 && (opcode == 0x80 || opcode == 0x83 || opcode == 0xc6);
}

/* The same five bytes can be the end of another instruction: of `mov 232(%rax), %rdi`, say, or of
 * `movl $1, -72(%rbp)`. A wrong yes costs only speed. */
static bool may_be_operand(const uint8_t *at)
{
	static const uint8_t with_register[] = { 0x03, 0x0b, 0x23, 0x2b, 0x33, 0x63, 0x89, 0x8b, 0x8d };
	bool is_mode =
		memchr(with_register, at[-1], sizeof with_register) || (at[-2] == 0x0f && at[-1] != 0x05);
	bool is_index = (at[-1] & 0xc7) == 0x84;
	bool is_displacement =
		ends_like_mov_eax(at[-2], at[-1]) || ((at[-2] & 7) == 4 && ends_like_mov_eax(at[-3], at[-2]));
	/* Just before the call %rax is no pointer, so there a branch's distance is not taken for an opcode.
	 */
	bool follows_branch = (at[-2] & 0xf0) == 0x70 && MATCHES(at + JUMP_BYTES, 0x0f, 0x05);
	return ((is_mode || is_index) && !follows_branch) || is_displacement;
}

static bool loads_open_number(const uint8_t *at)
{
	uint32_t number;
	memcpy(&number, at + 1, sizeof number);
	return at[0] == OP_MOV_EAX && at[-1] != REX_B && number < FAST_PATH_CALLS &&
	       (fast_calls[number].posted || fast_calls[number].cached) && !may_be_operand(at);
}

/* The length of an instruction that sets up an argument, and does the same at any address; or 0. */
static size_t argument_length(const uint8_t *at)
{
	size_t prefix = (at[0] & 0xf0) == REX;
	uint8_t opcode = at[prefix], mode = at[prefix + 1];
	if ((opcode & 0xf8) == OP_MOV_EAX)
		return prefix && at[0] != REX_B ? 0 : prefix + 5;
	bool in_register = mode >= 0xc0, on_stack = (mode & 0xc7) == 0x44 && at[prefix + 2] == 0x24;
	size_t length = prefix + (in_register ? 2 : 4);
	switch (in_register || on_stack ? opcode : 0) {
	case 0x31: /* xor */
	case 0x89: /* mov */
	case 0x8b:
		return length;
	case 0x80: /* arithmetic with a constant */
		return length + 1;
	case 0x81:
		return length + 4;
	default:
		return 0;
	}
}

/* The same for an instruction with which the loader fills in a thread's control block, between the call's
 * number and the call. */
static size_t store_length(const uint8_t *at)
{
	enum { BY_RDX = 2, BY_RBX = 3 };
	if (MATCHES(at, 0x66, REX_W, 0x0f, 0x6e) && at[4] >= 0xc0) /* movq to a vector register */
		return 5;
	if (MATCHES(at, 0x66, 0x0f, 0x6c) && at[3] >= 0xc0) /* punpcklqdq */
		return 4;
	if (!MATCHES(at, REX_W, 0x89) && !MATCHES(at, 0x0f, 0x11)) /* mov, movups */
		return 0;
	static const uint8_t lengths[] = { 3, 4, 7, 0 }; /* by the size of the displacement */
	return (at[2] & 7) == BY_RDX || (at[2] & 7) == BY_RBX ? lengths[at[2] >> 6] : 0;
}

static bool only_arguments(const uint8_t *at, const uint8_t *site)
{
	for (size_t length = 1; at < site && length; at += length)
		length = argument_length(at) ?: store_length(at);
	return at == site;
}

static bool is_wide_move(const uint8_t *at)
{
	return (at[0] & 0xf8) == REX_W && at[1] == 0x89 && at[2] >= 0xc0;
}

/* The length of a last instruction that has room only for a short jump, or 0. */
static size_t short_length(const uint8_t *site)
{
	if (MATCHES(site - 2, 0x31, 0xc0, 0x0f, 0x05, 0x48, 0x3d, 0x00, 0xf0, 0xff, 0xff))
		return 2; /* xor %eax, %eax; syscall; cmp $-4096, %rax: a read */
	bool is_go = is_wide_move(site - 6) && is_wide_move(site - 3) && MATCHES(site + 2, 0x48, 0x3d);
	return is_go ? 3 : 0;
}

/* The last instruction of a site that many calls share, whose number is therefore not known here.
 *
 * From glibc 2.41 every cancellation point goes through the last two. The handler that cancels a thread looks
 * for its address in the function. It finds it there, since a signal is taken only at the `syscall` or after
 * it. */
static bool ends_shared_site(const uint8_t *at)
{
	return MATCHES(at, 0x4c, 0x8b, 0x4c, 0x24, 0x08) || /* mov 8(%rsp), %r9: syscall() */
	       MATCHES(at, 0x4c, 0x89, 0x5c, 0x24,
		       0x08) ||			     /* mov %r11, 8(%rsp): a call that can be cancelled */
	       MATCHES(at, REX_W, 0x8b, 0x44, 0x24); /* mov N(%rsp), %rax: one that cannot */
}

static size_t long_length(const uint8_t *site)
{
	for (size_t length = JUMP_BYTES; length <= MOVED_MAX_BYTES; length++)
		if (loads_open_number(site - length) && only_arguments(site - length + JUMP_BYTES, site))
			return length;
	return ends_shared_site(site - JUMP_BYTES) ? JUMP_BYTES : 0;
}

/* There is no disassembler here: each pattern is seven bytes or more, and ends in the syscall instruction. */
static bool rewrite_site(struct rewriter *r, uint8_t *site)
{
	size_t offset = site - r->text;
	if (offset < MARGIN_BYTES || offset + MARGIN_BYTES > r->text_size || !MATCHES(site, 0x0f, 0x05))
		return false;
	size_t length = long_length(site);
	if (length)
		return divert(r, site - length, site, length);
	length = short_length(site);
	uint8_t *from = site - length, *padding = length ? find_padding(r, from + 2) : NULL;
	if (!padding || !divert(r, padding, site, length))
		return false;
	from[0] = OP_SHORT_JUMP;
	from[1] = padding - (from + 2);
	return true;
}

void rewrite_all(struct rewriter *r)
{
	uint8_t *end = r->text + r->text_size;
	for (uint8_t *at = r->text + 1; at < end && (at = memchr(at, 0x05, end - at)); at++)
		if (at[-1] == 0x0f)
			rewrite_site(r, at - 1);
}

/* A syscall instruction keeps the flags, and the fast path does not. Compilers never count on them. */
static bool ignores_flags(const uint8_t *at, const uint8_t *end)
{
	while (at < end && argument_length(at))
		at += argument_length(at);
	while (at < end && (*at & 0xf8) == OP_POP)
		at++;
	uint8_t opcode = at[(at[0] & 0xf0) == REX];
	return opcode == 0x3d /* cmp */ || opcode == 0x83 /* add, cmp */ || opcode == 0x85 /* test */ ||
	       opcode == OP_RETURN;
}

bool rewrite_one(struct rewriter *r, size_t offset)
{
	enum { LOOKED_AHEAD_BYTES = 12 };
	return offset >= SYSCALL_BYTES && offset + MARGIN_BYTES <= r->text_size &&
	       ignores_flags(r->text + offset, r->text + offset + LOOKED_AHEAD_BYTES) &&
	       rewrite_site(r, r->text + offset - SYSCALL_BYTES);
}

uint64_t rewrite_jump_target(const uint8_t code[JUMP_BYTES], uint64_t addr)
{
	int32_t displacement;
	memcpy(&displacement, code + 1, sizeof displacement);
	return code[0] == OP_JUMP ? addr + JUMP_BYTES + displacement : 0;
}

void rewrite_bypass_stub(uint8_t *trampolines, uint64_t addr)
{
	const uint64_t target = addr + sizeof target;
	static const uint8_t back[] = {
		0x48, 0x8d, 0x49, -SYSCALL_BYTES, 0xff, 0xe1
	}; /* lea -2(%rcx), %rcx; jmp *%rcx */
	memcpy(mempcpy(trampolines, &target, sizeof target), back, sizeof back);
}
