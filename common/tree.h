/* Intrusive ordered trees with 64-bit keys. A zeroed tree is empty. Equal keys keep their order. */
#pragma once

#include "common/types.h"

struct tree_node {
	uint64_t key;		   /* may change in place only if the order stays the same */
	uint64_t weight, heaviest; /* 0 unless tree_set_weight is used; the greatest in its subtree */
	struct tree_node *parent, *child[2];
	int height; /* 0 while in no tree */
};

struct tree {
	struct tree_node *root;
};

void tree_insert(struct tree *tree, struct tree_node *node, uint64_t key);
void tree_remove(struct tree *tree, struct tree_node *node);

/* Each gives NULL if there is no such node. */
struct tree_node *tree_at_least(const struct tree *tree, uint64_t key); /* the first with a key >= key */
struct tree_node *tree_at_most(const struct tree *tree, uint64_t key);	/* the last with a key <= key */
struct tree_node *tree_find(const struct tree *tree, uint64_t key);
struct tree_node *tree_next(const struct tree_node *node);
struct tree_node *tree_prev(const struct tree_node *node);

/* Weights let a search skip whole subtrees: for the last node with a key <= key and at least this weight. */
void tree_set_weight(struct tree_node *node, uint64_t weight);
struct tree_node *tree_last_heavy(const struct tree *tree, uint64_t key, uint64_t weight);

static inline bool tree_linked(const struct tree_node *node)
{
	return node->height;
}

static inline void *tree_owner(struct tree_node *node, size_t offset)
{
	return node ? (char *)node - offset : NULL;
}

#define tree_entry(node, type, member) ((type *)tree_owner(node, offsetof(type, member)))
#define tree_first(tree, type, member) tree_entry(tree_at_least(tree, 0), type, member)
#define tree_for_each(item, tree, type, member)                 \
	for (type *item = tree_first(tree, type, member); item; \
	     item = tree_entry(tree_next(&item->member), type, member))
/* The same, for those with one key. */
#define tree_for_each_at(item, tree, wanted, type, member)                       \
	for (type *item = tree_entry(tree_at_least(tree, wanted), type, member); \
	     item && item->member.key == (uint64_t)(wanted);                     \
	     item = tree_entry(tree_next(&item->member), type, member))
