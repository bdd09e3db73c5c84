/* Makes the sandbox's authority, and the certificates that the guest is shown. */
#include "host/http/authority.h"

#include <openssl/rand.h>
#include <openssl/x509v3.h>

#include "host/http/settings.h"

enum { CACHED_MAX = 64, BACKDATED_DAYS = 2, VALID_DAYS = 390 };

static struct {
	EVP_PKEY *key, *server_key;
	X509 *certificate;
	struct issued {
		char host[HOST_NAME_SIZE];
		X509 *certificate;
	} cache[CACHED_MAX]; /* a ring */
	size_t issued_count;
} authority;

struct extension {
	int nid; /* 0 ends a list */
	const char *value;
};

static bool add_extensions(X509 *certificate, X509 *issuer, const struct extension *extensions)
{
	X509V3_CTX context;
	X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
	bool good = true;
	for (; good && extensions->nid; extensions++) {
		X509_EXTENSION *made =
			X509V3_EXT_nconf_nid(NULL, &context, extensions->nid, extensions->value);
		good = made && X509_add_ext(certificate, made, -1);
		X509_EXTENSION_free(made);
	}
	return good;
}

/* The first one signs itself. Names go in an organisation, so that no client takes one for a host's. */
static X509 *issue(EVP_PKEY *key, const char *name, const struct extension *extensions)
{
	X509 *made = X509_new(), *issuer = authority.certificate ?: made;
	uint64_t serial;
	bool good = made && RAND_bytes((uint8_t *)&serial, sizeof serial) == 1 &&
		    X509_set_version(made, X509_VERSION_3) &&
		    ASN1_INTEGER_set_uint64(X509_get_serialNumber(made), serial / 2 + 1) &&
		    X509_time_adj_ex(X509_getm_notBefore(made), -BACKDATED_DAYS, 0, NULL) &&
		    X509_time_adj_ex(X509_getm_notAfter(made), VALID_DAYS, 0, NULL) &&
		    X509_NAME_add_entry_by_NID(X509_get_subject_name(made), NID_organizationName,
					       MBSTRING_ASC, (uint8_t *)name, -1, -1, 0) &&
		    X509_set_issuer_name(made, X509_get_subject_name(issuer)) && X509_set_pubkey(made, key) &&
		    add_extensions(made, issuer, extensions) && X509_sign(made, authority.key, EVP_sha256());
	if (!good)
		X509_free(made);
	return good ? made : NULL;
}

/* Implementations disagree about a leading dot, and all take a bare name to cover the names below it. */
static void permit(struct queue *constraints, const struct net_rule *host)
{
	queue_printf(constraints, ",permitted;DNS:%s", host->name + (host->kind == RULE_DOMAIN));
}

/* Wraps the number as an ECPrivateKey on P-256 (RFC 5915). */
static EVP_PKEY *load_key(const char *hex)
{
	char text[128];
	long size;
	snprintf(text, sizeof text, "30310201010420%.64sa00a06082a8648ce3d030107", hex);
	uint8_t *der = OPENSSL_hexstr2buf(text, &size);
	EVP_PKEY *key = der ? d2i_PrivateKey(EVP_PKEY_EC, NULL, &(const uint8_t *){ der }, size) : NULL;
	OPENSSL_free(der);
	return key;
}

X509 *authority_create(void)
{
	AUTO_QUEUE constraints = { 0 };
	queue_printf(&constraints, "critical,excluded;IP:0.0.0.0/0.0.0.0,excluded;IP:::/::");
	for (size_t i = 0; i < settings.secret_count; i++)
		permit(&constraints, &settings.secrets[i].host);
	for (size_t i = 0; i < settings.rule_count; i++)
		permit(&constraints, &settings.rules[i].host);
	const struct extension extensions[] = { { NID_basic_constraints, "critical,CA:TRUE,pathlen:0" },
						{ NID_key_usage, "critical,keyCertSign,cRLSign" },
						{ NID_subject_key_identifier, "hash" },
						{ NID_name_constraints, constraints.data },
						{ 0 } };
	/* The name follows from the key, so a restored guest finds the authority that it knows. */
	uint64_t digest[SHA256_DIGEST_LENGTH / sizeof(uint64_t)];
	char name[64];
	SHA256((const uint8_t *)settings.key, strlen(settings.key), (uint8_t *)digest);
	snprintf(name, sizeof name, "Sentry sandbox %016lx", *digest);
	authority.key = load_key(settings.key);
	authority.server_key = EVP_EC_gen("P-256");
	if (authority.key && authority.server_key && !constraints.failed)
		authority.certificate = issue(authority.key, name, extensions);
	return authority.certificate;
}

/* Python's strict mode refuses a certificate that has no key identifiers. */
static X509 *certificate_for(const char *host)
{
	for (size_t i = 0; i < CACHED_MAX; i++)
		if (authority.cache[i].certificate && !strcmp(authority.cache[i].host, host))
			return authority.cache[i].certificate;
	char names[sizeof "DNS:" + HOST_NAME_SIZE];
	snprintf(names, sizeof names, "DNS:%s", host);
	const struct extension extensions[] = { { NID_basic_constraints, "critical,CA:FALSE" },
						{ NID_key_usage, "critical,digitalSignature" },
						{ NID_ext_key_usage, "serverAuth" },
						{ NID_subject_key_identifier, "hash" },
						{ NID_authority_key_identifier, "keyid" },
						{ NID_subject_alt_name, names },
						{ 0 } };
	struct issued *slot = &authority.cache[authority.issued_count++ % CACHED_MAX];
	X509_free(slot->certificate);
	strcpy(slot->host, host);
	return slot->certificate = issue(authority.server_key, "Sentry sandbox", extensions);
}

bool authority_certify(SSL *ssl, const char *host)
{
	X509 *certificate = authority.certificate ? certificate_for(host) : NULL;
	return certificate && SSL_use_certificate(ssl, certificate) &&
	       SSL_use_PrivateKey(ssl, authority.server_key);
}
