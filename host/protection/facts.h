/* What the guard helper and apply remember from one run to the next: a set of facts, each a line of text.
 * They are kept as hashes in one file of the user's, of bounded size, so a fact may be forgotten. Callers
 * must therefore show a guest less when a fact is missing, never more. A fact about a file has its identity
 * and a hash of its bytes in it, so only somebody who knows those could forge it. */
#pragma once

#include <stdbool.h>

/* Until this is called, fact_record does nothing: a run that can change no host file leaves no trace. */
void facts_enable_writing(void);

void fact_record(const char *fact);
bool fact_is_recorded(const char *fact);
