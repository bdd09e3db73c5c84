/* The authorities that servers are verified against, and the files in which the guest gets its own. */
#pragma once

#include <openssl/ssl.h>
#include <stdbool.h>

#include "host/http/queue.h"

/* Takes the certificates in a PEM text, and nothing else that it holds. Those of the host's own bundle come
 * first. */
void trust_add(const char *pem, bool is_hosts);

/* The guest is to trust it, and servers are not verified against it. */
void trust_add_for_guest(X509 *authority);

/* Verifies a server's chain, as a callback for SSL_CTX_set_cert_verify_callback. */
int trust_verify(X509_STORE_CTX *verification, void *unused);

/* Appends the contents of an enum trust_file. */
void trust_write(int file, struct queue *out);
