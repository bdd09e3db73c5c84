/* AVL trees: balanced whatever keys the guest chooses, and walked without recursion. */
#include "common/tree.h"

enum { LEFT, RIGHT };

static int height(const struct tree_node *node)
{
	return node ? node->height : 0;
}

static uint64_t heaviest(const struct tree_node *node)
{
	return node ? node->heaviest : 0;
}

static void measure(struct tree_node *node)
{
	node->height = 1 + MAX(height(node->child[LEFT]), height(node->child[RIGHT]));
	node->heaviest = MAX(node->weight, MAX(heaviest(node->child[LEFT]), heaviest(node->child[RIGHT])));
}

static void adopt(struct tree_node *parent, int side, struct tree_node *child)
{
	parent->child[side] = child;
	if (child)
		child->parent = parent;
}

/* Hangs `heir` where `node` hangs. */
static void replace(struct tree *tree, const struct tree_node *node, struct tree_node *heir)
{
	struct tree_node *parent = node->parent;
	if (parent)
		parent->child[parent->child[RIGHT] == node] = heir;
	else
		tree->root = heir;
	if (heir)
		heir->parent = parent;
}

/* Lifts the child on `side` above `node`, and returns it. */
static struct tree_node *rotate(struct tree *tree, struct tree_node *node, int side)
{
	struct tree_node *top = node->child[side];
	replace(tree, node, top);
	adopt(node, side, top->child[!side]);
	adopt(top, !side, node);
	measure(node);
	measure(top);
	return top;
}

/* A new leaf has no weight, so it changes nothing above the first node whose height it leaves alone. */
static void rebalance(struct tree *tree, struct tree_node *node, bool for_new_leaf)
{
	for (; node; node = node->parent) {
		int old_height = node->height;
		measure(node);
		if (for_new_leaf && node->height == old_height)
			return;
		int tall = height(node->child[RIGHT]) > height(node->child[LEFT]);
		struct tree_node *child = node->child[tall];
		if (height(child) - height(node->child[!tall]) < 2)
			continue;
		if (height(child->child[!tall]) > height(child->child[tall]))
			rotate(tree, child, !tall);
		node = rotate(tree, node, tall);
	}
}

void tree_insert(struct tree *tree, struct tree_node *node, uint64_t key)
{
	struct tree_node *parent = NULL, **place = &tree->root;
	while (*place) {
		parent = *place;
		place = &parent->child[key >= parent->key];
	}
	*node = (struct tree_node){ .key = key, .parent = parent, .height = 1 };
	*place = node;
	rebalance(tree, parent, true);
}

void tree_remove(struct tree *tree, struct tree_node *node)
{
	struct tree_node *shrunk = node->parent;
	if (node->child[LEFT] && node->child[RIGHT]) {
		struct tree_node *heir = tree_next(node);
		shrunk = heir->parent == node ? heir : heir->parent;
		replace(tree, heir, heir->child[RIGHT]);
		replace(tree, node, heir);
		adopt(heir, LEFT, node->child[LEFT]);
		adopt(heir, RIGHT, node->child[RIGHT]);
	} else {
		replace(tree, node, node->child[LEFT] ?: node->child[RIGHT]);
	}
	*node = (struct tree_node){ .key = node->key };
	rebalance(tree, shrunk, false);
}

/* The node nearest to `key` among those on its `side`, or equal to it. */
static struct tree_node *nearest(const struct tree *tree, uint64_t key, int side)
{
	struct tree_node *best = NULL;
	for (struct tree_node *node = tree->root; node;) {
		bool fits = side == RIGHT ? node->key >= key : node->key <= key;
		if (fits)
			best = node;
		node = node->child[fits ? !side : side];
	}
	return best;
}

struct tree_node *tree_at_least(const struct tree *tree, uint64_t key)
{
	return nearest(tree, key, RIGHT);
}

struct tree_node *tree_at_most(const struct tree *tree, uint64_t key)
{
	return nearest(tree, key, LEFT);
}

struct tree_node *tree_find(const struct tree *tree, uint64_t key)
{
	struct tree_node *node = tree_at_least(tree, key);
	return node && node->key == key ? node : NULL;
}

static struct tree_node *neighbour(const struct tree_node *node, int side)
{
	struct tree_node *below = node->child[side];
	if (below) {
		while (below->child[!side])
			below = below->child[!side];
		return below;
	}
	while (node->parent && node->parent->child[side] == node)
		node = node->parent;
	return node->parent;
}

struct tree_node *tree_next(const struct tree_node *node)
{
	return neighbour(node, RIGHT);
}

struct tree_node *tree_prev(const struct tree_node *node)
{
	return neighbour(node, LEFT);
}

void tree_set_weight(struct tree_node *node, uint64_t weight)
{
	for (node->weight = weight; node; node = node->parent)
		measure(node);
}

struct tree_node *tree_last_heavy(const struct tree *tree, uint64_t key, uint64_t weight)
{
	struct tree_node *node = tree_at_most(tree, key);
	while (node && node->weight < weight) {
		if (heaviest(node->child[LEFT]) >= weight) {
			node = node->child[LEFT];
			while (heaviest(node->child[RIGHT]) >= weight)
				node = node->child[RIGHT];
			continue;
		}
		while (node->parent && node->parent->child[LEFT] == node)
			node = node->parent;
		node = node->parent;
	}
	return node;
}
