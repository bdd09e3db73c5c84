/* Copies what a process has written, and gives it to another. What has become read-only is mapped from a
 * memfd, so that a warm space can keep it. The rest is written, which is quicker than a fault for each page.
 */
#include "sentry/mm/image.h"

#include "common/heap.h"
#include "sentry/mm/restored.h"

enum { IMAGE_BYTES_MAX = 8 << 20, CHUNK_BYTES = 64 << 10 };

struct capture {
	struct mm *mm;
	struct mm_image *image;
	image_inspector *inspect;
	void *context;
};

static bool has_room(const struct mm_image *image, uint64_t size)
{
	return image->file_size + image->writable.bytes.size + size <= IMAGE_BYTES_MAX;
}

static int add_writable(void *context, uint64_t addr, const char *bytes, size_t size)
{
	const struct capture *c = context;
	if (!has_room(c->image, size) || !c->inspect(c->context, addr, bytes, size, true))
		return -EINVAL;
	mm_writes_add(&c->image->writable, addr, bytes, size);
	return 0;
}

static int add_read_only(void *context, uint64_t addr, const char *bytes, size_t size)
{
	const struct capture *c = context;
	struct mm_image *image = c->image;
	if (!has_room(image, size) || !c->inspect(c->context, addr, bytes, size, false) ||
	    !quota_try_charge(&heap_quota, size))
		return -EINVAL;
	off_t at = (off_t)image->file_size;
	image->file_size += size;
	return host_pwrite(image->file.fd, bytes, size, at, 0) == (ssize_t)size ? 0 : -ENOMEM;
}

static int visit_range(struct capture *c, uint64_t start, uint64_t end, page_visitor *visit)
{
	AUTO_FREE char *bytes = kalloc_raw(CHUNK_BYTES);
	int err = bytes ? 0 : -ENOMEM;
	for (size_t size; start < end && !err; start += size) {
		size = MIN(end - start, CHUNK_BYTES);
		err = mm_read(c->mm, bytes, gaddr(start), size) == size ? visit(c, start, bytes, size)
									: -EFAULT;
	}
	return err;
}

static int capture_mapping(struct capture *c, struct page_reader *reader, const struct vma *v,
			   uint64_t stack_start)
{
	if (v->flags & VMA_TRAMPOLINES || (v->file && !(v->flags & VMA_ALTERED)))
		return v->flags & VMA_ALTERED ? -EINVAL : 0;
	if (v->flags & VMA_STACK)
		return stack_start >= vma_start(v)
			       ? visit_range(c, stack_start, c->mm->layout.stack_start, add_writable)
			       : -EINVAL;
	if (v->prot == (PROT_READ | PROT_WRITE))
		return page_reader_visit(reader, v, add_writable, c);
	if (v->prot != PROT_READ)
		return -EINVAL;
	const struct restored_run run = { vma_start(v), v->end };
	buffer_append(&c->image->read_only, &run, sizeof run);
	return visit_range(c, run.start, run.end, add_read_only);
}

bool mm_image_capture(struct mm *mm, uint64_t stack_start, image_inspector *inspect, void *context,
		      struct mm_image *out)
{
	int fd = host_memfd_create("sentry-start");
	if (fd < 0)
		return false;
	*out = (struct mm_image){ .file = { fd, unique_id(), .lasting = true } };
	struct capture c = { mm, out, inspect, context };
	struct page_reader reader = { mm, mm_top(mm) };
	WITH_MUTEX(&mm->lock);
	int err = 0;
	tree_for_each(v, &mm->vmas, struct vma, node)
		err = err ?: capture_mapping(&c, &reader, v, stack_start);
	page_reader_free(&reader);
	if (!err && !out->read_only.failed && !mm_writes_failed(&out->writable))
		return true;
	mm_image_free(out);
	return false;
}

int mm_image_apply(struct mm *mm, const struct mm_image *image)
{
	WITH_MUTEX(&mm->lock);
	struct space_file file = image->file;
	struct restored_run run;
	for (struct reader r = reader_over(image->read_only.data, image->read_only.size);
	     reader_copy(&r, &run, sizeof run); file.offset += run.end - run.start) {
		if (vma_run_end(mm, run.start, run.end) != run.end || vma_isolate(mm, run.start, run.end))
			return -ENOMEM;
		vma_for_each(v, mm, run.start, run.end) {
			v->prot = PROT_READ;
			v->flags = (v->flags & ~(VMA_DEFERRED | VMA_NO_RESERVE)) | VMA_RESTORED;
		}
		mm_defer_map(mm, run.start, run.end - run.start, &file);
	}
	buffer_append(&mm->restored, image->read_only.data, image->read_only.size);
	buffer_append(&mm->writes.ranges, image->writable.ranges.data, image->writable.ranges.size);
	buffer_append(&mm->writes.bytes, image->writable.bytes.data, image->writable.bytes.size);
	return mm->restored.failed ? -ENOMEM : 0;
}

void mm_image_free(struct mm_image *image)
{
	if (image->file.id)
		host_close(image->file.fd);
	quota_refund(&heap_quota, image->file_size);
	buffer_free(&image->read_only);
	mm_writes_free(&image->writable);
	*image = (struct mm_image){ 0 };
}
