/* Parses the names of images. Those in a registry follow Docker's grammar and defaults, and the others are
 * spelled as for skopeo. */
#include "host/image/reference.h"

#include <ctype.h>

#include "host/error.h"
#include "host/path.h"

#define HEX "0123456789abcdef"
#define LOWER_ALNUM "abcdefghijklmnopqrstuvwxyz0123456789"
#define ALNUM LOWER_ALNUM "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum { NAME_BYTES_MAX = 255, TAG_BYTES_MAX = 128 };

static const char *const local_prefixes[] = {
	[IMAGE_OCI_DIRECTORY] = "oci:",
	[IMAGE_OCI_ARCHIVE] = "oci-archive:",
	[IMAGE_DOCKER_ARCHIVE] = "docker-archive:",
};

static bool consists_of(const char *text, const char *characters)
{
	return *text && !text[strspn(text, characters)];
}

bool digest_is_valid(const char *digest)
{
	const char *digits = text_after(digest, DIGEST_PREFIX);
	return digits && strlen(digits) == DIGEST_DIGITS && consists_of(digits, HEX);
}

/* Runs of letters and digits, joined by a slash, a dot, one or two underscores, or any number of dashes. */
static bool is_repository(const char *text)
{
	for (size_t run; (run = strspn(text, LOWER_ALNUM));) {
		text += run;
		if (!*text)
			return true;
		if (*text == '-')
			text += strspn(text, "-");
		else if (text_after(text, "__"))
			text += 2;
		else if (strchr("/._", *text))
			text++;
	}
	return false;
}

static bool is_registry(const char *text)
{
	size_t length = strspn(text, ALNUM ".-");
	if (*text == '[') {
		length = 1 + strspn(text + 1, HEX "ABCDEF:");
		if (text[length++] != ']')
			return false;
	} else if (!isalnum((unsigned char)*text)) {
		return false;
	}
	return !text[length] || (text[length] == ':' && consists_of(text + length + 1, "0123456789"));
}

static bool is_tag(const char *text)
{
	return consists_of(text, ALNUM "_.-") && !strchr(".-", *text) && strlen(text) <= TAG_BYTES_MAX;
}

/* Ends `text` at `separator`, and returns what followed; or NULL if that is NULL. */
static char *cut_at(char *separator)
{
	if (separator)
		*separator++ = '\0';
	return separator;
}

/* The first part of a name is a host only if it could not be a user of Docker Hub. */
static void split_registry(char *name, struct image_reference *out)
{
	size_t first = strcspn(name, "/");
	bool has_host = name[first] && (strcspn(name, ".:") < first || text_after(name, "localhost/"));
	out->repository = has_host ? cut_at(name + first) : name;
	out->registry = has_host && strcmp(name, "index.docker.io") != 0 ? name : DEFAULT_REGISTRY;
	if (!strcmp(out->registry, DEFAULT_REGISTRY) && !strchr(out->repository, '/'))
		out->repository = text_of("library/%s", out->repository);
}

const char *image_reference_parse_remote(const char *text, struct image_reference *out)
{
	char *name = text_of("%s", text_after(text, "docker://") ?: text);
	*out = (struct image_reference){ IMAGE_REGISTRY };
	if (strstr(name, "://"))
		return "leave out the scheme, as in registry.example/team/app:1.0";
	out->digest = cut_at(strchr(name, '@'));
	out->tag = cut_at(strchr(strrchr(name, '/') ?: name, ':'));
	if (strlen(name) > NAME_BYTES_MAX)
		return "it has over 255 characters";
	split_registry(name, out);
	if (!is_registry(out->registry))
		return "write HOST[:PORT]/NAME for a registry, or oci:DIR, oci-archive:FILE or "
		       "docker-archive:FILE";
	if (!is_repository(out->repository))
		return "a name has lower-case letters and digits, with . _ - or / between them";
	if (out->tag && !is_tag(out->tag))
		return "a tag has at most 128 letters, digits and _ . -";
	if (out->digest && !digest_is_valid(out->digest))
		return "a digest is sha256: and 64 lower-case hexadecimal digits";
	out->tag = out->digest ? NULL : out->tag ?: "latest";
	out->name = text_of("%s/%s%c%s", out->registry, out->repository, out->digest ? '@' : ':',
			    out->digest ?: out->tag);
	return NULL;
}

/* The longest path that exists is taken, so a colon in it needs no escape. */
static void parse_local(enum image_transport transport, const char *text, struct image_reference *out)
{
	char *path = text_of("%s", text);
	const char *tag = NULL;
	for (char *colon; !path_mode(path, 0) && (colon = strrchr(path, ':'));)
		tag = text + (cut_at(colon) - path);
	*out = (struct image_reference){ transport, .path = realpath(path, NULL) ?: path_absolute(path),
					 .tag = tag && *tag ? tag : NULL };
	out->name = text_of("%s%s%s%s", local_prefixes[transport], out->path, out->tag ? ":" : "",
			    out->tag ?: "");
}

int image_reference_parse(const char *text, struct image_reference *out)
{
	for (size_t transport = 0; transport < ARRAY_SIZE(local_prefixes); transport++) {
		const char *rest =
			local_prefixes[transport] ? text_after(text, local_prefixes[transport]) : NULL;
		if (rest && !*rest)
			return error_set("\"%s\" names no image: a path must follow the colon", text);
		if (rest) {
			parse_local(transport, rest, out);
			return 0;
		}
	}
	const char *digits = text_after(text, DIGEST_PREFIX) ?: text;
	if (consists_of(digits, HEX) && strlen(digits) >= SHORT_ID_DIGITS &&
	    strlen(digits) <= DIGEST_DIGITS) {
		*out = (struct image_reference){ IMAGE_ID, text_of(DIGEST_PREFIX "%s", digits) };
		return 0;
	}
	const char *mistake = image_reference_parse_remote(text, out);
	if (mistake && path_mode(text, 0))
		mistake = "put oci:, oci-archive: or docker-archive: before a path";
	return mistake ? error_set("\"%s\" is not the name of an image: %s", text, mistake) : 0;
}

int image_reference_parse_tag(const char *text, struct image_reference *out)
{
	if (image_reference_parse(text, out))
		return -1;
	if (out->transport != IMAGE_REGISTRY || out->digest)
		return error_set(
			"\"%s\" cannot be given to an image; write NAME or NAME:TAG, as in tools:1.0", text);
	return 0;
}

const char *image_name_short(const char *name)
{
	static const char *const implied[] = { DEFAULT_REGISTRY "/library/", DEFAULT_REGISTRY "/" };
	for (size_t i = 0; i < ARRAY_SIZE(implied); i++) {
		const char *rest = text_after(name, implied[i]);
		struct image_reference again;
		if (rest && !image_reference_parse_remote(rest, &again) && !strcmp(again.name, name))
			return rest;
	}
	return name;
}
