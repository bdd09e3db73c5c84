/* The certificate authority of one sandbox. It is valid only for the
 * hosts that have a secret or a rule. */
#pragma once

#include <openssl/ssl.h>
#include <stdbool.h>

/* Returns its certificate, or NULL if OpenSSL fails. */
X509 *authority_create(void);

/* Gives the connection a certificate for `host`. */
bool authority_certify(SSL *ssl, const char *host);
