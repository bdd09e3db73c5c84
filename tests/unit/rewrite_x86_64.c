/* Which syscall sites get a trampoline, and what is in it. */
#include <check.h>

#include "platform/rewrite.h"

enum { TEXT_BYTES = 256, SITE = 64, DISTANCE = 0x10000 };

#define CODE(...)                                                                    \
	{                                                                            \
		.bytes = { __VA_ARGS__ }, .size = sizeof((uint8_t[]){ __VA_ARGS__ }) \
	}
#define MOV_EAX(number) 0xb8, (number) % 256, (number) / 256, 0, 0

/* Each comes just before a syscall instruction. */
struct code {
	uint8_t bytes[32];
	size_t size;
};

static const struct code diverted[] = {
	CODE(MOV_EAX(3)),
	CODE(MOV_EAX(257), 0x48, 0x89, 0xfe, 0xbf, 0x9c, 0xff, 0xff, 0xff),	 /* two more movs */
	CODE(MOV_EAX(44), 0x48, 0x8b, 0x74, 0x24, 0x10, 0x8b, 0x7c, 0x24, 0x08), /* from the stack */
	CODE(MOV_EAX(202), 0x81, 0xe6, 0x80, 0, 0, 0, 0x40, 0x80, 0xf6, 0x81),	 /* and, xor */
	CODE(0x4c, 0x89, 0x5c, 0x24, 0x08), /* glibc 2.41's two shared sites */
	CODE(0x48, 0x8b, 0x44, 0x24, 0x10),
};

static const struct code left_alone[] = {
	CODE(MOV_EAX(56)),				       /* clone needs every register */
	CODE(0x41, MOV_EAX(3)),				       /* that is %r8d */
	CODE(MOV_EAX(14), 0x48, 0x8b, 0x35, 0x10, 0x20, 0, 0), /* relative to %rip */
	CODE(MOV_EAX(3), 0x75, 0x02),			       /* a branch */
	CODE(MOV_EAX(3), 0x8b, 0x3b),			       /* a load that may fault */
	CODE(MOV_EAX(3), 0xbf, 0x01, 0x02),		       /* the "syscall" is part of a constant */
	CODE(0x48, 0x8b, MOV_EAX(232), 0x89, 0xd8),	       /* mov 232(%rax), %rdi; mov %ebx, %eax */
	CODE(0x0f, 0xb6, MOV_EAX(232), MOV_EAX(60)),	       /* movzbl 232(%rax), %edi */
	CODE(0x8b, 0xb4, MOV_EAX(232), 0x89, 0xd8),	       /* mov 232(%rax, %rdi, 4), %esi */
	CODE(0xc7, 0x45, MOV_EAX(1)),			       /* movl $1, -72(%rbp) */
	CODE(0xc7, 0x44, 0x24, MOV_EAX(0)),		       /* movl $0, -72(%rsp) */
	CODE(0xc6, 0x83, MOV_EAX(0)),			       /* movb $0, 184(%rbx) */
};

static uint8_t before[TEXT_BYTES], text[TEXT_BYTES], trampolines[128];
static struct rewriter rewriter = { text, trampolines, sizeof text, sizeof trampolines,
				    .distance = DISTANCE };

static void lay_out(const struct code *code, const char *after)
{
	memset(before, 0x90, sizeof before);
	memcpy(mempcpy(before + SITE - code->size, code->bytes, code->size), "\x0f\x05", 2);
	memcpy(before + SITE + 2, after, strlen(after));
	memcpy(text, before, sizeof text);
}

static void rewrite(const struct code *code)
{
	lay_out(code, "");
	rewrite_all(&rewriter);
}

static int32_t displacement_at(const uint8_t *at)
{
	int32_t displacement;
	memcpy(&displacement, at, sizeof displacement);
	return displacement;
}

START_TEST(a_trampoline_runs_the_same_instructions_and_names_the_site)
{
	const struct code *code = &diverted[_i];
	size_t after_jump = SITE - code->size + JUMP_BYTES;
	rewrite(code);
	ck_assert_int_eq(text[after_jump - JUMP_BYTES], 0xe9);
	ck_assert_mem_eq(text + after_jump, before + after_jump, TEXT_BYTES - after_jump);

	size_t start = DISTANCE + after_jump + displacement_at(text + after_jump - 4);
	ck_assert_mem_eq(trampolines + start, code->bytes, code->size);
	size_t after_lea = start + code->size + 7;
	ck_assert_int_eq(after_lea + displacement_at(trampolines + after_lea - 4), DISTANCE + SITE + 2);
}
END_TEST

START_TEST(what_cannot_be_moved_is_left_alone)
{
	rewrite(&left_alone[_i]);
	ck_assert_mem_eq(text, before, TEXT_BYTES);
}
END_TEST

START_TEST(code_that_may_read_the_flags_is_left_alone)
{
	lay_out(&diverted[0], "\x89\xc3\x72\x01"); /* mov %eax, %ebx; jc */
	ck_assert(!rewrite_one(&rewriter, SITE + 2));
	ck_assert_mem_eq(text, before, TEXT_BYTES);
	lay_out(&diverted[0], "\x89\xc3\x85\xc0"); /* mov %eax, %ebx; test %eax, %eax */
	ck_assert(rewrite_one(&rewriter, SITE + 2));
}
END_TEST

int main(void)
{
	TCase *tests = tcase_create("rewrite");
	tcase_add_loop_test(tests, a_trampoline_runs_the_same_instructions_and_names_the_site, 0,
			    ARRAY_SIZE(diverted));
	tcase_add_loop_test(tests, what_cannot_be_moved_is_left_alone, 0, ARRAY_SIZE(left_alone));
	tcase_add_test(tests, code_that_may_read_the_flags_is_left_alone);
	Suite *suite = suite_create("rewrite");
	suite_add_tcase(suite, tests);
	SRunner *runner = srunner_create(suite);
	srunner_run_all(runner, CK_NORMAL);
	return srunner_ntests_failed(runner) != 0;
}
