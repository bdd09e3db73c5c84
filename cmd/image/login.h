/* What is known about a registry during a pull: the user's credentials for it, and the present token. It is
 * kept in a file in memory that only the jobs which talk to the registry are given. */
#pragma once

#include <stdbool.h>

enum { LOGIN_TEXT_MAX = 16 << 10 };

struct login {
	bool plain_http;
	char authorization[LOGIN_TEXT_MAX]; /* the value of that header */
	char basic[LOGIN_TEXT_MAX];	    /* USER:PASSWORD, in base64 */
	char identity_token[LOGIN_TEXT_MAX];
};

/* Returns the file, with whatever Docker's config.json and its credential helpers have for the registry; or
 * -1, with an error. */
int login_open(const char *registry);
