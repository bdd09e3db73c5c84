/* Memory that lasts for one request to the guard helper, which may serve millions of them. */
#pragma once

/* Takes a block from malloc, or NULL, and returns it. It is freed by the next scratch_free. */
void *scratch(void *block);
void scratch_free(void);

/* As path_join and path_parent, in such memory. */
char *scratch_join(const char *base, const char *path);
char *scratch_parent(const char *path);
