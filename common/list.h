/* Intrusive circular lists. A zeroed head is an empty list, and a zeroed link is on none. */
#pragma once

#include "common/types.h"

struct list {
	struct list *next, *prev;
};

static inline bool list_empty(const struct list *head)
{
	return !head->next || head->next == head;
}

static inline bool list_linked(const struct list *link)
{
	return link->next;
}

/* Puts `link` just before `at`: at the tail, if `at` is the head. */
static inline void list_append(struct list *at, struct list *link)
{
	if (!at->next)
		at->next = at->prev = at;
	*link = (struct list){ at, at->prev };
	at->prev->next = link;
	at->prev = link;
}

static inline void list_prepend(struct list *head, struct list *link)
{
	list_append(head->next ?: head, link);
}

/* Does nothing to a link that is on no list. */
static inline void list_remove(struct list *link)
{
	if (!link->next)
		return;
	link->prev->next = link->next;
	link->next->prev = link->prev;
	*link = (struct list){ 0 };
}

static inline void *list_owner(const struct list *head, struct list *link, size_t offset)
{
	return link && link != head ? (char *)link - offset : NULL;
}

/* Each gives NULL past the end. */
#define list_first(head, type, member) ((type *)list_owner(head, (head)->next, offsetof(type, member)))
#define list_last(head, type, member) ((type *)list_owner(head, (head)->prev, offsetof(type, member)))
#define list_next(head, item, member) \
	((__typeof__(item))list_owner(head, (item)->member.next, offsetof(__typeof__(*(item)), member)))

/* Each declares `item`. The _safe body may remove `item` but no other, so it may not drop the lock. */
#define list_for_each(item, head, type, member) \
	for (type *item = list_first(head, type, member); item; item = list_next(head, item, member))
#define list_for_each_safe(item, head, type, member)                    \
	for (type *item = list_first(head, type, member), *item##_next; \
	     item && (item##_next = list_next(head, item, member), true); item = item##_next)
