/* One walk over a parcel's pointers serves both ways: packing appends what each points to, and unpacking
 * makes each point to those bytes. Until then a pointer only tells whether it was NULL. */
#include "cmd/oci/parcel.h"

struct label {
	char version[16];
	uint32_t parcel_size, entry_size;
};

static const struct label own_label = { SENTRY_VERSION, sizeof(struct parcel), sizeof(struct view_entry) };

struct walk {
	struct buffer *bytes;
	bool unpacking;
	size_t at;
};

/* Where the object that a pointer leads to can be read at this moment. */
static const void *peek(const struct walk *w, const void *pointer)
{
	return w->unpacking ? w->bytes->data + w->at : pointer;
}

static void *carry(struct walk *w, const void *pointer, size_t size)
{
	if (!pointer)
		return NULL;
	size_t padded = align_up(size, sizeof(uint64_t));
	void *object = (void *)peek(w, pointer);
	if (!w->unpacking) {
		buffer_append(w->bytes, object, size);
		buffer_extend(w->bytes, padded - size);
	}
	w->at += padded;
	assert(w->at <= w->bytes->size || w->bytes->failed);
	return object;
}

#define CARRY(w, pointer, count) ((pointer) = carry(w, pointer, (count) * sizeof *(pointer)))

static void carry_string(struct walk *w, const char **string)
{
	if (*string)
		CARRY(w, *string, strlen(peek(w, *string)) + 1);
}

static const char **carry_strings(struct walk *w, const char *const *list)
{
	if (!list)
		return NULL;
	size_t count = 0;
	while (((const char *const *)peek(w, list))[count])
		count++;
	const char **strings = carry(w, list, (count + 1) * sizeof *list);
	for (size_t i = 0; i < count; i++)
		carry_string(w, &strings[i]);
	return strings;
}

static void carry_container(struct walk *w, struct container_plan *c)
{
	CARRY(w, c->entries, c->entry_count);
	for (size_t i = 0; i < c->entry_count; i++) {
		carry_string(w, &c->entries[i].path);
		carry_string(w, &c->entries[i].host_name);
		carry_string(w, &c->entries[i].text);
		carry_string(w, &c->entries[i].options);
	}
	carry_string(w, &c->shelf);
	carry_string(w, &c->hostname);
	carry_string(w, &c->domainname);
	c->masked = carry_strings(w, c->masked);
	c->read_only = carry_strings(w, c->read_only);
	c->sysctls = carry_strings(w, c->sysctls);
	for (int kind = 0; kind < SHARED_KIND_COUNT; kind++)
		carry_string(w, &c->sharers[kind]);
	CARRY(w, c->filter, c->filter_length);
}

static struct parcel *carry_parcel(struct walk *w, struct parcel *p)
{
	if (memcmp(carry(w, &own_label, sizeof own_label), &own_label, sizeof own_label) != 0)
		return NULL;
	CARRY(w, p, 1);
	CARRY(w, p->wire.addresses, p->wire.address_count);
	CARRY(w, p->wire.routes, p->wire.route_count);
	CARRY(w, p->wire.neighbours, p->wire.neighbour_count);
	carry_container(w, &p->container);
	p->process.argv = carry_strings(w, p->process.argv);
	p->process.envp = carry_strings(w, p->process.envp);
	carry_string(w, &p->process.cwd);
	CARRY(w, p->terms.groups, p->terms.group_count);
	return p;
}

void parcel_pack(struct parcel parcel, struct buffer *out)
{
	carry_parcel(&(struct walk){ out }, &parcel);
}

struct parcel *parcel_unpack(struct buffer *bytes)
{
	if (bytes->size < sizeof own_label)
		return NULL;
	return carry_parcel(&(struct walk){ bytes, .unpacking = true }, (struct parcel *)bytes->data);
}
