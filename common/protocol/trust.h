/* The certificate authorities that a guest is given, and the files through which it finds them. */
#pragma once

#include "common/types.h"

/* Random bytes, from which the placeholders and the authority follow. A snapshot has them at a fixed place,
 * so that what a restored process has read stays right. Nothing outside that sandbox trusts either. */
struct http_seed {
	uint64_t words[2]; /* zero for none */
};

enum { SNAPSHOT_SEED_AT = 64 };

/* What the launcher has for MESSAGE_TRUST. */
enum trust_file {
	TRUST_ADDED, /* in PEM: the sandbox's own authority, and those of --ca-bundle */
	TRUST_HOSTS, /* in PEM: the host's */
	TRUST_JAVA,  /* all of them, as a key store */
	TRUST_FILE_COUNT
};

/* A file of the guest's that is covered by one in memory, if it exists. */
struct trust_cover {
	const char *path;
	enum cover_kind {
		COVER_SYSTEM, /* what it covers, and TRUST_ADDED */
		COVER_BUNDLE, /* the same as the first of those; with none, TRUST_HOSTS and TRUST_ADDED */
		COVER_ADDED,
		COVER_JAVA,
	} kind;
};
