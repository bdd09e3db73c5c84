/* The guard helper's lasting records, as a hash table in a sparse file. Runs share it without a lock, since
 * each record is a single small write. A full bucket loses an old record to a new one. */
#include "host/protection/facts.h"

#include <sha2.h>

#include "host/alloc.h"
#include "host/protection/scratch.h"
#include "host/protection/version.h"
#include "hostfilter/host.h"

enum { BUCKETS = 1024, SLOTS = 256, HASH_BYTES = 16 };

struct place {
	uint8_t hash[SHA256_DIGEST_LENGTH]; /* a slot holds its start, and the rest chooses the slot */
	off_t bucket_offset;
	uint8_t slots[SLOTS][HASH_BYTES];
};

static bool writing;

void facts_enable_writing(void)
{
	writing = true;
}

/* Under sudo the home may be somebody else's, who must not find root's directories in it. */
static const char *state_directory(bool create)
{
	const char *named = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
	struct stat status;
	if (named && *named == '/') {
		if (create)
			host_mkdirat(AT_FDCWD, named, S_IRWXU);
		return named;
	}
	if (!home || *home != '/' || stat(home, &status) || status.st_uid != geteuid())
		return NULL;
	const char *state = scratch_join(home, ".local/state");
	if (create) {
		host_mkdirat(AT_FDCWD, scratch_parent(state), S_IRWXU);
		host_mkdirat(AT_FDCWD, state, S_IRWXU);
	}
	return state;
}

static int open_own(const char *path, int flags)
{
	struct stat status;
	int fd = host_openat(AT_FDCWD, path, flags | O_NONBLOCK, S_IRUSR | S_IWUSR);
	if (fd < 0)
		return fd;
	if (!fstat(fd, &status) && S_ISREG(status.st_mode) && status.st_uid == geteuid() &&
	    status.st_nlink == 1)
		return fd;
	close(fd);
	return -EPERM;
}

static int open_table(int flags)
{
	const char *directory = state_directory(flags & O_CREAT);
	int fd = directory ? open_own(scratch_join(directory, "sentry-records"), flags) : -ENOENT;
	if (fd >= 0)
		return fd;
	return open_own(scratch(text_of("/var/tmp/sentry-records-%u", geteuid())), flags);
}

/* Reads the fact's bucket, and returns whether the fact is in it. */
static bool look_up(int table, const char *fact, struct place *place)
{
	SHA2_CTX context;
	SHA256Init(&context);
	SHA256Update(&context, (const uint8_t *)fact, strlen(fact));
	SHA256Final(place->hash, &context);
	size_t bucket = (place->hash[HASH_BYTES] << 8 | place->hash[HASH_BYTES + 1]) % BUCKETS;
	place->bucket_offset = (off_t)(bucket * sizeof place->slots);
	host_pread(table, place->slots, sizeof place->slots, place->bucket_offset, 0);
	for (size_t i = 0; i < SLOTS; i++)
		if (!memcmp(place->slots[i], place->hash, HASH_BYTES))
			return true;
	return false;
}

bool fact_is_recorded(const char *fact)
{
	AUTO_FD table = open_table(O_RDONLY);
	return table >= 0 && look_up(table, fact, &(struct place){ 0 });
}

void fact_record(const char *fact)
{
	static const uint8_t empty[HASH_BYTES];
	struct place place = { 0 };
	AUTO_FD table = writing ? open_table(O_RDWR | O_CREAT) : -1;
	if (table < 0 || look_up(table, fact, &place))
		return;
	size_t slot = place.hash[HASH_BYTES + 2] % SLOTS;
	for (size_t tried = 0; tried < SLOTS && memcmp(place.slots[slot], empty, HASH_BYTES) != 0; tried++)
		slot = (slot + 1) % SLOTS;
	host_pwrite(table, place.hash, HASH_BYTES, place.bucket_offset + (off_t)(slot * HASH_BYTES), 0);
}
