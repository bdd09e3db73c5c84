/* The lists of a record. */
#include "common/protocol/record.h"

#include "common/hash.h"

static bool holds(const struct record_list *list, const struct record_item *item,
		  const struct record_item *wanted, const char *text)
{
	return item->text_size == wanted->text_size &&
	       !memcmp(item->values, wanted->values, sizeof item->values) &&
	       !memcmp(list->text + item->text_at, text, item->text_size);
}

static bool store_text(struct record_list *list, struct record_item *item, const char *text, size_t size)
{
	if (size > sizeof list->text - list->text_used) {
		list->cut = true;
		return false;
	}
	memcpy(list->text + list->text_used, text, size);
	item->text_at = list->text_used;
	item->text_size = size;
	list->text_used += size;
	return true;
}

struct record_item *record_add(struct record_list *list, const uint64_t values[RECORD_VALUES],
			       const char *text, size_t size)
{
	struct record_item wanted = { .text_size = size, .count = 1 };
	if (values)
		memcpy(wanted.values, values, sizeof wanted.values);
	unsigned of_values, of_text;
	HASH_FNV(wanted.values, sizeof wanted.values, of_values);
	HASH_FNV(text, size, of_text);
	size_t slot = of_values ^ of_text;
	for (; list->slots[slot %= ARRAY_SIZE(list->slots)]; slot++) {
		struct record_item *item = &list->items[list->slots[slot] - 1];
		if (holds(list, item, &wanted, text)) {
			item->count++;
			return item;
		}
	}
	list->cut |= list->count == RECORD_ITEMS_MAX;
	if (list->count == RECORD_ITEMS_MAX || !store_text(list, &wanted, text, size))
		return NULL;
	list->items[list->count] = wanted;
	list->slots[slot] = ++list->count;
	return &list->items[list->count - 1];
}

void record_rename(struct record_list *list, struct record_item *item, const char *text, size_t size)
{
	store_text(list, item, text, size);
}

struct reader record_text(const struct record_list *list, const struct record_item *item)
{
	struct reader all = reader_over(list->text, sizeof list->text), text = reader_over("", 0);
	if (reader_skip(&all, item->text_at))
		reader_slice(&all, item->text_size, &text);
	return text;
}

struct reader record_next_string(struct reader *text)
{
	struct reader string = reader_over(text->next, strnlen((const char *)text->next, text->left));
	reader_skip(text, MIN(string.left + 1, text->left));
	return string;
}
