/* Walks an index as a guest's lookups and listings would. */
#include "tests/fuzz/harness/image_walk.h"

#include "common/protocol/layer.h"
#include "tests/fuzz/harness/fuzz.h"

struct walk {
	const struct image_index *index;
	bool is_sound;
	uint32_t *links; /* how many each node has been seen to have */
	uint32_t directories;
};

static void read_node(const struct walk *w, uint32_t number, const struct image_node *node)
{
	struct reader rest = image_node_xattrs(w->index, node), value;
	for (const char *name; layer_next_xattr(&rest, &name, &value);)
		continue;
	EXPECT(!w->is_sound || !rest.left);
	if (S_ISLNK(node->mode)) {
		struct reader target = image_node_target(w->index, node);
		EXPECT(!memchr(target.next, 0, target.left));
	}
	AUTO_BUFFER path = { 0 };
	uint32_t found = 0;
	int err = image_node_path(w->index, number, &path) ?: image_lookup_path(w->index, path.data, &found);
	EXPECT(!w->is_sound || (!err && found == number));
}

static void visit(struct walk *w, uint32_t number)
{
	struct image_node node;
	EXPECT(!image_node_read(w->index, number, &node));
	read_node(w, number, &node);
	w->links[number] += S_ISDIR(node.mode) ? 2 : 1;
	if (!S_ISDIR(node.mode))
		return;
	EXPECT(++w->directories <= w->index->node_count); /* none is reached twice */
	for (uint64_t position = 0; position < node.size; position++) {
		const char *name;
		uint32_t child, found = 0;
		if (image_entry_read(w->index, number, position, &name, &child)) {
			EXPECT(!w->is_sound);
			continue;
		}
		EXPECT(layer_path_is_plain(name) && !strchr(name, '/') && strlen(name) <= NAME_MAX);
		int err = image_lookup(w->index, number, name, &found);
		EXPECT(!w->is_sound || (!err && found == child));
		w->links[number] += S_ISDIR(w->index->nodes[child].mode);
		visit(w, child);
	}
}

void image_walk(const struct image_index *index, bool is_sound)
{
	struct walk w = { index, is_sound, calloc(index->node_count, sizeof *w.links) };
	visit(&w, IMAGE_ROOT);
	for (uint32_t number = 0; is_sound && number < index->node_count; number++)
		EXPECT(w.links[number] == index->nodes[number].nlink);
	free(w.links);
}
