/* Trees, against a plain array. */
#include "common/tree.h"

#include <check.h>
#include <stdlib.h>

enum { NODES = 200, KEYS = 1000, WEIGHTS = 50, STEPS = 5000 };

static struct tree_node nodes[NODES];

/* The greatest key that is at most `key`, among nodes of at least this weight; or -1. */
static long last_heavy(uint64_t key, uint64_t weight)
{
	long best = -1;
	for (const struct tree_node *n = nodes; n < nodes + NODES; n++)
		if (tree_linked(n) && n->key <= key && n->weight >= weight)
			best = MAX(best, (long)n->key);
	return best;
}

static long key_of(const struct tree_node *node)
{
	return node ? (long)node->key : -1;
}

START_TEST(a_tree_stays_ordered_balanced_and_searchable)
{
	struct tree tree = { 0 };
	int count = 0;
	srandom(1);
	for (int step = 0; step < STEPS; step++) {
		struct tree_node *node = &nodes[random() % NODES];
		count += tree_linked(node) ? -1 : 1;
		if (tree_linked(node)) {
			tree_remove(&tree, node);
		} else {
			tree_insert(&tree, node, random() % KEYS);
			tree_set_weight(node, random() % WEIGHTS);
		}
		uint64_t key = random() % KEYS, weight = random() % WEIGHTS;
		ck_assert_int_eq(key_of(tree_at_most(&tree, key)), last_heavy(key, 0));
		ck_assert_int_eq(key_of(tree_last_heavy(&tree, key, weight)), last_heavy(key, weight));
		ck_assert_int_le(tree.root ? tree.root->height : 0, 10);

		int seen = 0;
		bool ordered = true;
		for (node = tree_at_least(&tree, 0); node; node = tree_next(node), seen++)
			ordered &= key_of(tree_prev(node)) <= key_of(node);
		ck_assert(ordered && seen == count);
	}
}
END_TEST

int main(void)
{
	TCase *tests = tcase_create("tree");
	tcase_add_test(tests, a_tree_stays_ordered_balanced_and_searchable);
	Suite *suite = suite_create("tree");
	suite_add_tcase(suite, tests);
	SRunner *runner = srunner_create(suite);
	srunner_run_all(runner, CK_NORMAL);
	return srunner_ntests_failed(runner) != 0;
}
