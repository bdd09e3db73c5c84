/* A ring of blocks passes from the decoding thread to the hashing thread, to the caller, and back. A fourth
 * thread reads the input by itself, for the input's digest. */
#include "cmd/image/pipeline.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cmd/image/digest.h"
#include "host/error.h"

enum { RING_BLOCKS = 8, THREADS_MAX = 3, STACK_BYTES = 1 << 20 };

struct block {
	ssize_t size; /* 0 at the end, and -1 after a failure */
	char bytes[PIPELINE_BLOCK_BYTES];
};

struct pipeline {
	struct stream stream;
	pthread_t threads[THREADS_MAX];
	size_t thread_count;
	sem_t empty, decoded, hashed; /* how many blocks wait for each stage */
	atomic_bool output_unwanted, input_unwanted;
	struct pipeline_digests digests;
	size_t taken; /* by the caller */
	struct block ring[RING_BLOCKS], input_block;
};

static void wait_for(sem_t *blocks)
{
	while (sem_wait(blocks))
		continue;
}

static void *decode(void *pipeline)
{
	struct pipeline *p = pipeline;
	for (ssize_t i = 0, size = 1; size > 0; i++) {
		struct block *block = &p->ring[i % RING_BLOCKS];
		wait_for(&p->empty);
		size = p->output_unwanted ? -1 : stream_read(&p->stream, block->bytes, sizeof block->bytes);
		block->size = size;
		sem_post(&p->decoded);
	}
	return NULL;
}

static void keep_digest(EVP_MD_CTX *digest, bool complete, char **out)
{
	if (complete)
		*out = digest_end(digest);
	else
		EVP_MD_CTX_free(digest);
}

static void *hash_output(void *pipeline)
{
	struct pipeline *p = pipeline;
	EVP_MD_CTX *digest = digest_begin();
	ssize_t size = 1;
	for (size_t i = 0; size > 0; i++) {
		const struct block *block = &p->ring[i % RING_BLOCKS];
		wait_for(&p->decoded);
		size = block->size;
		digest_add(digest, block->bytes, MAX(size, 0));
		sem_post(&p->hashed);
	}
	keep_digest(digest, !size, &p->digests.output);
	return NULL;
}

static void *hash_input(void *pipeline)
{
	struct pipeline *p = pipeline;
	struct extent left = p->stream.input;
	EVP_MD_CTX *digest = digest_begin();
	ssize_t size = 1;
	while (size > 0 && !p->input_unwanted) {
		size = pread(left.fd, p->input_block.bytes, MIN(left.size, PIPELINE_BLOCK_BYTES), left.at);
		digest_add(digest, p->input_block.bytes, MAX(size, 0));
		left.at += size;
		left.size -= size;
	}
	keep_digest(digest, !size, &p->digests.input);
	return NULL;
}

/* The default stack follows ulimit -s, which may be more than the job may have. */
static int start_stage(struct pipeline *p, void *(*stage)(void *pipeline))
{
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	int err = pthread_create(&p->threads[p->thread_count], &attributes, stage, p);
	pthread_attr_destroy(&attributes);
	p->thread_count += !err;
	return err;
}

struct pipeline *pipeline_start(struct extent input, bool digests_input)
{
	/* Mapped, so that a small layer touches little of it. */
	struct pipeline *p =
		mmap(NULL, sizeof *p, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	must_have(p == MAP_FAILED ? NULL : p);
	p->stream.input = input;
	sem_init(&p->empty, 0, RING_BLOCKS);
	sem_init(&p->decoded, 0, 0);
	sem_init(&p->hashed, 0, 0);
	int err = start_stage(p, decode) ?: start_stage(p, hash_output);
	if (!err && digests_input)
		err = start_stage(p, hash_input);
	if (!err)
		return p;
	error_set("cannot start a thread: %s; raise ulimit -u", strerror(err));
	free(pipeline_end(p, true).output);
	return NULL;
}

ssize_t pipeline_next(struct pipeline *p, const char **bytes)
{
	const struct block *block = p->taken ? &p->ring[(p->taken - 1) % RING_BLOCKS] : NULL;
	if (!block || block->size > 0) {
		if (block)
			sem_post(&p->empty);
		wait_for(&p->hashed);
		block = &p->ring[p->taken++ % RING_BLOCKS];
	}
	*bytes = block->bytes;
	return block->size < 0 ? stream_failed(&p->stream) : block->size;
}

struct pipeline_digests pipeline_end(struct pipeline *p, bool at_once)
{
	p->output_unwanted = true;
	p->input_unwanted = at_once;
	sem_post(&p->empty);
	for (size_t i = 0; i < p->thread_count; i++)
		pthread_join(p->threads[i], NULL);
	struct pipeline_digests digests = p->digests;
	stream_close(&p->stream);
	munmap(p, sizeof *p);
	return digests;
}
