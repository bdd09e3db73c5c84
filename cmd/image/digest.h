/* SHA-256 digests, as images spell them. */
#pragma once

#include <openssl/evp.h>

#include "host/image/reference.h"

/* Call it before a job is confined: the library reads its settings when it is first used. */
void digest_prepare(void);

EVP_MD_CTX *digest_begin(void);
void digest_add(EVP_MD_CTX *digest, const void *bytes, size_t size);
char *digest_end(EVP_MD_CTX *digest);

char *digest_of(const void *bytes, size_t size);
