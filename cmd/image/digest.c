/* SHA-256 by way of OpenSSL, which uses the processor's instructions for it. */
#include "cmd/image/digest.h"

#include <openssl/sha.h>
#include <stdio.h>

#include "host/alloc.h"

void digest_prepare(void)
{
	free(digest_of("", 0));
}

EVP_MD_CTX *digest_begin(void)
{
	EVP_MD_CTX *digest = must_have(EVP_MD_CTX_new());
	return must_have(EVP_DigestInit_ex(digest, EVP_sha256(), NULL) ? digest : NULL);
}

void digest_add(EVP_MD_CTX *digest, const void *bytes, size_t size)
{
	EVP_DigestUpdate(digest, bytes, size);
}

char *digest_end(EVP_MD_CTX *digest)
{
	unsigned char sum[SHA256_DIGEST_LENGTH] = { 0 };
	char digits[DIGEST_DIGITS + 1];
	EVP_DigestFinal_ex(digest, sum, NULL);
	EVP_MD_CTX_free(digest);
	for (size_t i = 0; i < sizeof sum; i++)
		snprintf(digits + 2 * i, 3, "%02x", sum[i]);
	return text_of(DIGEST_PREFIX "%s", digits);
}

char *digest_of(const void *bytes, size_t size)
{
	EVP_MD_CTX *digest = digest_begin();
	digest_add(digest, bytes, size);
	return digest_end(digest);
}
