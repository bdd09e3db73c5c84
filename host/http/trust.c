/* OpenSSL takes tens of milliseconds to parse a system's authorities. So they are kept as bytes, and only
 * those that a server's chain names are parsed. */
#include "host/http/trust.h"

#include <endian.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include "common/protocol/trust.h"
#include "host/alloc.h"
#include "host/http/settings.h"

static struct root {
	uint8_t *der;
	long size;
	enum { OF_HOST, OF_USER, OF_SANDBOX } origin;
	bool in_store;
} * roots;
static size_t root_count;

void trust_add(const char *pem, bool is_hosts)
{
	static const char begin[] = "-----BEGIN CERTIFICATE-----";
	for (const char *end; (pem = strstr(pem, begin)) && (end = strstr(pem, "-----END")); pem = end) {
		pem += strlen(begin);
		if (end < pem) /* the two lines share their dashes */
			break;
		struct root root = { must_have(malloc(end - pem + 1)),
				     .origin = is_hosts ? OF_HOST : OF_USER };
		EVP_ENCODE_CTX *decoder = must_have(EVP_ENCODE_CTX_new());
		int size = 0, rest = 0;
		EVP_DecodeInit(decoder);
		if (EVP_DecodeUpdate(decoder, root.der, &size, (const uint8_t *)pem, (int)(end - pem)) >= 0 &&
		    EVP_DecodeFinal(decoder, root.der + size, &rest) > 0)
			root.size = size + rest;
		EVP_ENCODE_CTX_free(decoder);
		/* One bad certificate would spoil the whole of the guest's bundle. */
		X509 *parsed = is_hosts ? NULL : d2i_X509(NULL, &(const uint8_t *){ root.der }, root.size);
		if (root.size && (is_hosts || parsed))
			*APPEND(roots, root_count) = root;
		else
			free(root.der);
		if (!is_hosts && !parsed)
			tell_user("a certificate in a --ca-bundle is damaged, so it is left out");
		X509_free(parsed);
	}
	ERR_clear_error();
}

void trust_add_for_guest(X509 *authority)
{
	struct root *root = APPEND(roots, root_count);
	root->origin = OF_SANDBOX;
	root->size = i2d_X509(authority, &root->der);
	must_have(root->der);
}

/* Adds the roots that have this name anywhere in them, and those that they name in turn. */
static void load_named(X509_STORE *store, const X509_NAME *name)
{
	const uint8_t *der;
	size_t size;
	if (!X509_NAME_get0_der(name, &der, &size))
		return;
	for (struct root *root = roots; root < roots + root_count; root++) {
		if (root->in_store || root->origin == OF_SANDBOX || !memmem(root->der, root->size, der, size))
			continue;
		X509 *parsed = d2i_X509(NULL, &(const uint8_t *){ root->der }, root->size);
		root->in_store = parsed && X509_STORE_add_cert(store, parsed);
		if (root->in_store)
			load_named(store, X509_get_issuer_name(parsed));
		X509_free(parsed);
	}
}

int trust_verify(X509_STORE_CTX *verification, void *unused)
{
	X509_STORE *store = X509_STORE_CTX_get0_store(verification);
	STACK_OF(X509) *chain = X509_STORE_CTX_get0_untrusted(verification);
	for (int i = 0; i < sk_X509_num(chain); i++) {
		load_named(store, X509_get_subject_name(sk_X509_value(chain, i)));
		load_named(store, X509_get_issuer_name(sk_X509_value(chain, i)));
	}
	return X509_verify_cert(verification) > 0;
}

static void put_pem(const struct root *root, struct queue *out)
{
	BIO *text = must_have(BIO_new(BIO_s_mem()));
	char *data;
	PEM_write_bio(text, PEM_STRING_X509, "", root->der, root->size);
	size_t size = BIO_get_mem_data(text, &data);
	queue_append(out, data, size);
	BIO_free(text);
}

static void put_number(struct queue *out, uint64_t value, size_t size)
{
	value = htobe64(value);
	queue_append(out, (char *)(&value + 1) - size, size);
}

static void put_java_string(struct queue *out, const char *text)
{
	put_number(out, strlen(text), sizeof(uint16_t));
	queue_append(out, text, strlen(text));
}

/* Every Java reads the JKS format. Its digest covers the usual password, in UTF-16, and a fixed phrase. */
static void put_key_store(struct queue *out)
{
	enum { JKS_MAGIC = 0xfeedfeed, JKS_VERSION = 2, TRUSTED_CERTIFICATE = 2 };
	static const char salt[] = "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite";
	queue_append(out, salt, sizeof salt - 1);
	put_number(out, JKS_MAGIC, sizeof(uint32_t));
	put_number(out, JKS_VERSION, sizeof(uint32_t));
	put_number(out, root_count, sizeof(uint32_t));
	for (size_t i = 0; i < root_count; i++) {
		char alias[32];
		snprintf(alias, sizeof alias, "authority-%zu", i);
		put_number(out, TRUSTED_CERTIFICATE, sizeof(uint32_t));
		put_java_string(out, alias);
		put_number(out, 0, sizeof(uint64_t)); /* when it was added */
		put_java_string(out, "X.509");
		put_number(out, roots[i].size, sizeof(uint32_t));
		queue_append(out, roots[i].der, roots[i].size);
	}
	uint8_t digest[SHA_DIGEST_LENGTH];
	out->failed |= !SHA1((uint8_t *)out->data, out->size, digest);
	queue_append(out, digest, sizeof digest);
	queue_drop(out, MIN(out->size, sizeof salt - 1));
}

void trust_write(int file, struct queue *out)
{
	if (file == TRUST_JAVA) {
		put_key_store(out);
		return;
	}
	for (const struct root *root = roots; root < roots + root_count; root++)
		if ((root->origin == OF_HOST) == (file == TRUST_HOSTS))
			put_pem(root, out);
}
