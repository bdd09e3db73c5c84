/* A new program's first stack. From the top: its name, the environment, the arguments, the platform's name
 * and random bytes; then, from the stack pointer up, argc, argv, envp and the auxiliary vector. */
#include <sys/auxv.h>

#include "common/heap.h"
#include "sentry/exec/elf.h"
#include "sentry/mm.h"

enum { RANDOM_BYTES = 16, TICKS_PER_SECOND = 100, HWCAP2_FSGSBASE_BIT = 2, SIGNAL_FRAME_MAX_BYTES = 3632 };

struct stack {
	char *bytes;
	uint64_t bottom, top; /* the addresses that `bytes` stands for */
	uint64_t next;	      /* pushing goes down from here */
};

static uint64_t push(struct stack *s, const void *data, size_t size)
{
	s->next -= size;
	if (size)
		memcpy(s->bytes + (s->next - s->bottom), data, size);
	return s->next;
}

static uint64_t *list_strings(uint64_t *word, const struct strings *strings, uint64_t addr)
{
	for (size_t offset = 0; offset < strings->bytes.size;
	     offset += strlen(strings->bytes.data + offset) + 1)
		*word++ = addr + offset;
	*word++ = 0;
	return word;
}

/* What CPUID's leaf 1 gives in edx. Asking is slow in a virtual machine, and x86-64 requires all of these:
 * FPU, TSC, CX8, CMOV, CLFLUSH, MMX, FXSR, SSE and SSE2. */
#define HWCAP_BASELINE 0x07888111

static size_t fill_auxv(struct task *t, struct mm *mm, const struct image *image, struct stack *s,
			uint64_t name)
{
	const struct cred *cred = image->cred->cred;
	uint64_t platform = push(s, MACHINE_NAME, sizeof MACHINE_NAME);
	const uint64_t auxv[][2] = {
		{ AT_SYSINFO_EHDR, platform_info(t->kernel->platform)->vdso },
		{ AT_MINSIGSTKSZ, SIGNAL_FRAME_MAX_BYTES },
		{ AT_HWCAP, HWCAP_BASELINE },
		{ AT_PAGESZ, PAGE_BYTES },
		{ AT_CLKTCK, TICKS_PER_SECOND },
		{ AT_PHDR, image->program_headers },
		{ AT_PHENT, sizeof(Elf64_Phdr) },
		{ AT_PHNUM, image->program->header.e_phnum },
		{ AT_BASE, image->interpreter_base },
		{ AT_FLAGS, 0 },
		{ AT_ENTRY, image->program_entry },
		{ AT_UID, uid_to_guest(cred, cred->uid.real) },
		{ AT_EUID, uid_to_guest(cred, cred->uid.effective) },
		{ AT_GID, gid_to_guest(cred, cred->gid.real) },
		{ AT_EGID, gid_to_guest(cred, cred->gid.effective) },
		{ AT_SECURE, image->cred->secure },
		{ AT_RANDOM, push(s, image->random, RANDOM_BYTES) },
		{ AT_HWCAP2, HWCAP2_FSGSBASE_BIT },
		{ AT_EXECFN, name },
		{ AT_PLATFORM, platform },
		{ AT_NULL, 0 },
	};
	static_assert(sizeof auxv <= sizeof mm->layout.auxv, "AUXV_WORDS is too small");
	memcpy(mm->layout.auxv, auxv, sizeof auxv);
	return sizeof auxv;
}

int image_write_stack(struct task *t, struct mm *mm, const struct image *image, uint64_t top)
{
	enum { SLACK_BYTES = 128 }; /* for the small items, and alignment */
	const struct strings *argv = &image->args->argv, *envp = &image->args->envp;
	struct mm_layout *layout = &mm->layout;
	size_t name_size = strlen(image->name) + 1,
	       vector_size = (argv->count + envp->count + 3) * sizeof(uint64_t);
	size_t size = name_size + argv->bytes.size + envp->bytes.size + vector_size;
	if (size > exec_args_limit(t) + 3 * sizeof(uint64_t))
		return -E2BIG;
	size = align_up(size + sizeof layout->auxv + SLACK_BYTES + (image->keeps_stack ? PAGE_BYTES : 0), 16);
	AUTO_FREE char *bytes = kalloc(size);
	if (!bytes)
		return -ENOMEM;

	struct stack s = { bytes, top - size, top, top - sizeof(uint64_t) };
	uint64_t name = layout->env_end = push(&s, image->name, name_size);
	layout->arg_end = layout->env_start = push(&s, envp->bytes.data, envp->bytes.size);
	layout->arg_start = push(&s, argv->bytes.data, argv->bytes.size);
	if (image->keeps_stack)
		s.next = top - exec_strings_room(image->args, image->name);
	size_t auxv_size = fill_auxv(t, mm, image, &s, name);

	uint64_t sp = layout->stack_start = align_down(s.next - auxv_size - vector_size, 16);
	uint64_t *first = (uint64_t *)(bytes + (sp - s.bottom)), *word = first;
	*word++ = argv->count;
	word = list_strings(word, argv, layout->arg_start);
	word = list_strings(word, envp, layout->env_start);
	memcpy(word, layout->auxv, auxv_size);
	return mm_fill(mm, sp, first, top - sp) ? -ENOMEM : 0;
}
