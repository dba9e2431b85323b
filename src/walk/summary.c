/*
 * summary.c
 *		A process's contexts, added up by their paths of names.
 *
 * A context with its parent's name counts in its parent's group, so that
 * thousands of nested savepoints are one group and not ever longer paths.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "walk/summary.h"
#include "walk/text.h"

typedef struct GroupKey
{
	const PathGroup *parent;
	const char *name;
} GroupKey;

typedef struct GroupEntry
{
	GroupKey key;
	PathGroup *group;
	uint32 hash;
	char status;
} GroupEntry;

#define SH_PREFIX		groups
#define SH_ELEMENT_TYPE GroupEntry
#define SH_KEY_TYPE		GroupKey
#define SH_KEY			key
#define SH_HASH_KEY(table, key) \
	hash_combine(murmurhash32((uint32) (uintptr_t) (key).parent), \
				 hash_bytes((const unsigned char *) (key).name, strlen((key).name)))
#define SH_EQUAL(table, a, b) ((a).parent == (b).parent && strcmp((a).name, (b).name) == 0)
#define SH_STORE_HASH
#define SH_GET_HASH(table, entry) (entry)->hash
#define SH_SCOPE				  static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

/* The groups that the latest record and its ancestors went to. */
typedef struct Gathering
{
	Summary *summary;
	int encoding;
	StringInfoData name;
	int depth;
	struct
	{
		int level; /* of the highest context on the way here that is in the group */
		PathGroup *group;
	} path[MAX_PATH_LENGTH];
} Gathering;

#define ST_SORT					  sort_interruptibly
#define ST_ELEMENT_TYPE			  Pointer
#define ST_COMPARE(a, b, compare) (*(compare))(*(a), *(b))
#define ST_COMPARE_ARG_TYPE		  PointerComparator
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
typedef int (*PointerComparator)(const void *, const void *);
#include "lib/sort_template.h"

/* Sort an array of pointers by what they point to.  This can be cancelled. */
void
sort_pointers(void *pointers, int count, PointerComparator compare)
{
	sort_interruptibly(pointers, count, &compare);
}

Summary *
summary_create(void)
{
	Summary *summary = palloc0(sizeof(Summary));

	summary->capacity = 64;
	summary->groups = palloc(summary->capacity * sizeof(PathGroup *));
	summary->by_name = groups_create(CurrentMemoryContext, summary->capacity, NULL);
	return summary;
}

/* Find the group with a name under a parent, or make it. */
PathGroup *
summary_group(Summary *summary, PathGroup *parent, const char *name)
{
	bool found;
	GroupEntry *entry = groups_insert(summary->by_name, (GroupKey){parent, name}, &found);

	if (found)
		return entry->group;
	if (summary->ngroups == summary->capacity)
	{
		summary->capacity *= 2;
		summary->groups = repalloc(summary->groups, summary->capacity * sizeof(PathGroup *));
	}
	entry->key.name = pstrdup(name);
	entry->group = palloc(sizeof(PathGroup));
	*entry->group = (PathGroup){.parent = parent,
								.name = entry->key.name,
								.depth = parent != NULL ? parent->depth + 1 : 1,
								.index = summary->ngroups};
	return summary->groups[summary->ngroups++] = entry->group;
}

void
group_add(PathGroup *group, int64 contexts, int64 total_bytes, int64 free_bytes)
{
	group->contexts += contexts;
	group->total_bytes = add_known(group->total_bytes, total_bytes);
	group->free_bytes = add_known(group->free_bytes, free_bytes);
}

/* Add groups up by name alone, and return the largest such sum. */
const PathGroup *
largest_by_name(PathGroup **groups, int count)
{
	Summary *names = summary_create();
	const PathGroup *largest = NULL;

	for (int i = 0; i < count; i++)
	{
		PathGroup *sum = summary_group(names, NULL, groups[i]->name);

		group_add(sum, groups[i]->contexts, Max(groups[i]->total_bytes, 0), groups[i]->free_bytes);
		if (largest == NULL || sum->total_bytes > largest->total_bytes)
			largest = sum;
		CHECK_FOR_INTERRUPTS();
	}
	return largest;
}

static int
larger_subtree_first(const void *a, const void *b)
{
	const PathGroup *x = a;
	const PathGroup *y = b;

	return x->subtree_bytes != y->subtree_bytes ? descending(x->subtree_bytes, y->subtree_bytes)
												: strcmp(x->name, y->name);
}

/* Work out the totals, and link each group to its children. */
void
summary_finish(Summary *summary)
{
	PathGroup **sorted = palloc(summary->ngroups * sizeof(PathGroup *));
	PathGroup all = {0};

	for (int i = summary->ngroups - 1; i >= 0; i--)
	{
		PathGroup *group = sorted[i] = summary->groups[i];

		group->subtree_bytes += Max(group->total_bytes, 0);
		group->subtree_free_bytes = add_known(group->subtree_free_bytes, group->free_bytes);
		if (group->parent != NULL)
		{
			group->parent->subtree_bytes += group->subtree_bytes;
			group->parent->subtree_free_bytes =
				add_known(group->parent->subtree_free_bytes, group->subtree_free_bytes);
		}
		group_add(&all, group->contexts, group->total_bytes, group->free_bytes);
	}
	summary->contexts = all.contexts;
	summary->total_bytes = all.total_bytes;
	summary->free_bytes = all.free_bytes;

	sort_pointers(sorted, summary->ngroups, larger_subtree_first);
	for (int i = summary->ngroups - 1; i >= 0; i--)
	{
		PathGroup *parent = sorted[i]->parent;

		if (parent != NULL)
		{
			sorted[i]->next_sibling = parent->first_child;
			parent->first_child = sorted[i];
		}
	}
	pfree(sorted);
}

static PathGroup *
group_for(Gathering *gathering, const ContextRecord *context)
{
	StringInfo name = &gathering->name;
	PathGroup *parent;

	while (gathering->depth > 0 && gathering->path[gathering->depth - 1].level >= context->level)
		gathering->depth--;
	parent = gathering->depth > 0 ? gathering->path[gathering->depth - 1].group : NULL;

	resetStringInfo(name);
	append_context_text(name, context->text, Max(context->name_length, 0), gathering->encoding);
	if (gathering->depth == MAX_PATH_LENGTH ||
		(parent != NULL && strcmp(parent->name, name->data) == 0))
		return parent;

	/* Siblings, and cousins, mostly have one name. */
	if (gathering->path[gathering->depth].group == NULL ||
		gathering->path[gathering->depth].group->parent != parent ||
		strcmp(gathering->path[gathering->depth].group->name, name->data) != 0)
		gathering->path[gathering->depth].group =
			summary_group(gathering->summary, parent, name->data);
	gathering->path[gathering->depth].level = context->level;
	return gathering->path[gathering->depth++].group;
}

static void
keep_if_large(Gathering *gathering, PathGroup *group, const ContextRecord *context)
{
	Summary *summary = gathering->summary;
	int i = summary->nlargest;
	StringInfoData ident = {0};

	if (i == NOTABLE_LARGEST)
	{
		if (context->figures.total_bytes <= summary->largest[--i].total_bytes)
			return;
		if (summary->largest[i].ident != NULL)
			pfree(summary->largest[i].ident);
	}
	summary->nlargest = i + 1;
	for (; i > 0 && summary->largest[i - 1].total_bytes < context->figures.total_bytes; i--)
		summary->largest[i] = summary->largest[i - 1];
	if (context->ident_length >= 0)
	{
		initStringInfo(&ident);
		append_context_text(&ident, RECORD_IDENT(context), context->ident_length,
							gathering->encoding);
	}
	summary->largest[i] = (Notable){group, allocator_name(context->allocator), ident.data,
									context->figures.total_bytes, context->figures.free_bytes};
}

static void
gather(const Record *record, void *arg)
{
	const ContextRecord *context = (const ContextRecord *) record;
	PathGroup *group = group_for(arg, context);

	group_add(group, 1, context->figures.total_bytes, context->figures.free_bytes);
	if (context->usual_chunk_size > 0 && context->figures.total_bytes > group->sampled_bytes)
	{
		group->usual_chunk_size = context->usual_chunk_size;
		group->sampled_bytes = context->figures.total_bytes;
	}
	if (context->figures.total_bytes > 0)
		keep_if_large(arg, group, context);
}

/*
 * Run a reading that wants names, and add it up.  Returns NULL if it fails.
 * The current memory context must be a work context.
 */
Summary *
summary_try(Reading *reading)
{
	Gathering gathering = {.summary = summary_create(), .encoding = GetDatabaseEncoding()};
	const Record *record;

	initStringInfo(&gathering.name);
	reading->consumer = gather;
	reading->consumer_arg = &gathering;
	if (!reading_try(reading))
		return NULL;
	gathering.encoding = process_encoding(&reading->process);
	while ((record = reading_next(reading)) != NULL)
		gather(record, &gathering);
	summary_finish(gathering.summary);
	return gathering.summary;
}

/* The same, raising an error on failure. */
Summary *
summary_of(int pid)
{
	Reading *reading = reading_create(pid, WANT_NAMES);
	Summary *summary = summary_try(reading);

	if (summary == NULL)
		reading_raise(reading);
	return summary;
}
