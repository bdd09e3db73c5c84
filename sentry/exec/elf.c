/* Reads a program's ELF headers once, for execve, and checks them as Linux does. */
#include "sentry/exec/elf.h"

#include "common/heap.h"

enum { SEGMENT_TABLE_MAX_BYTES = 65536 };

void program_close(struct program *p)
{
	file_put(steal(p->file));
	kfree(steal(p->segments));
}

int program_read_head(struct task *t, struct program *p, struct file *file)
{
	program_close(p);
	*p = (struct program){ .file = file };
	ssize_t size = file_read(&t->caller, file, p->head, sizeof p->head, 0);
	p->head_size = MAX(size, 0);
	return size < 0 ? (int)size : 0;
}

static int read_exactly(struct task *t, const struct program *p, void *to, size_t size, uint64_t offset)
{
	struct reader head = reader_over(p->head, p->head_size);
	if (reader_skip(&head, offset) && reader_copy(&head, to, size))
		return 0;
	if (offset > INT64_MAX - size)
		return -EINVAL;
	ssize_t got = file_read(&t->caller, p->file, to, size, (off_t)offset);
	return got < 0 ? (int)got : (size_t)got < size ? -EIO : 0;
}

int elf_parse(struct task *t, struct program *p)
{
	const Elf64_Ehdr *h = &p->header;
	size_t size = h->e_phnum * sizeof *p->segments;
	if (memcmp(h->e_ident, ELFMAG, SELFMAG) != 0 || (h->e_type != ET_EXEC && h->e_type != ET_DYN))
		return -ENOEXEC;
	if (h->e_machine == MACHINE_ELF_32)
		report_unsupported(t, "ELF machine", h->e_machine);
	if (h->e_machine != MACHINE_ELF || h->e_phentsize != sizeof *p->segments || !size ||
	    size > SEGMENT_TABLE_MAX_BYTES)
		return -ENOEXEC;
	p->segments = kalloc_raw(size);
	if (!p->segments)
		return -ENOMEM;
	return read_exactly(t, p, p->segments, size, h->e_phoff) ? -ENOEXEC : 0;
}

int elf_interpreter(struct task *t, const struct program *p, char path[PATH_MAX])
{
	path[0] = '\0';
	for (const Elf64_Phdr *s = p->segments; s < p->segments + p->header.e_phnum; s++) {
		if (s->p_type != PT_INTERP)
			continue;
		if (s->p_filesz < 2 || s->p_filesz > PATH_MAX)
			return -ENOEXEC;
		int err = read_exactly(t, p, path, s->p_filesz, s->p_offset);
		if (err || path[s->p_filesz - 1])
			return err ?: -ENOEXEC;
		return path[0] ? 0 : -EACCES; /* Linux takes an empty name for the working directory */
	}
	return 0;
}
