/*
 * chunks.c
 *		The lab's chunks, and the handles that stand for their pointers.
 *
 * Handles count up and are never reused, so a stale one is always recognised.
 * They come in pages, each of which belongs to one context and goes with its
 * last chunk.  That keeps the books to about ten bytes a chunk.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "lab/lab.h"

#define PAGE_HANDLES 32

typedef struct HandlePage
{
	int64 number;
	LabContext *owner;
	dlist_node node;
	int used;
	int live;
	void *pointers[PAGE_HANDLES]; /* NULL once freed */
} HandlePage;

typedef struct PageEntry
{
	int64 number; /* the hash key */
	HandlePage *page;
} PageEntry;

/* A page, with its chunk header and its hash entry. */
#define PAGE_COST ((int64) sizeof(HandlePage) + 64)

#define FIRST_HANDLE(page_number) ((page_number) *PAGE_HANDLES + 1)

void
lab_init_chunks(Lab *lab)
{
	HASHCTL options = {
		.keysize = sizeof(int64), .entrysize = sizeof(PageEntry), .hcxt = lab->books};

	lab->pages =
		hash_create("memctx_lab pages", 64, &options, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	lab->page_memory = SlabContextCreate(lab->books, "memctx_lab handles", SLAB_DEFAULT_BLOCK_SIZE,
										 sizeof(HandlePage));
}

static HandlePage *
add_page(Lab *lab, LabContext *owner)
{
	HandlePage *page = MemoryContextAlloc(lab->page_memory, sizeof(HandlePage));

	*page = (HandlePage){.number = lab->next_page++, .owner = owner};
	((PageEntry *) hash_search(lab->pages, &page->number, HASH_ENTER, NULL))->page = page;
	dlist_push_head(&owner->pages, &page->node);
	lab->bytes += PAGE_COST;
	return page;
}

static void
drop_page(Lab *lab, HandlePage *page)
{
	hash_search(lab->pages, &page->number, HASH_REMOVE, NULL);
	dlist_delete(&page->node);
	pfree(page);
	lab->bytes -= PAGE_COST;
}

static HandlePage *
newest_page(LabContext *owner)
{
	return dlist_is_empty(&owner->pages) ? NULL
										 : dlist_head_element(HandlePage, node, &owner->pages);
}

/* The context is about to be reset or deleted. */
void
lab_forget_chunks(Lab *lab, LabContext *owner)
{
	HandlePage *page;

	while ((page = newest_page(owner)) != NULL)
		drop_page(lab, page);
}

/* Undo the allocations from a handle on, as far as the allocator can. */
static void
take_back(Lab *lab, LabContext *owner, int64 first)
{
	HandlePage *page;

	while ((page = newest_page(owner)) != NULL)
	{
		for (; page->used > 0 && FIRST_HANDLE(page->number) + page->used > first; page->live--)
		{
			void *pointer = page->pointers[--page->used];

			page->pointers[page->used] = NULL;
			if (owner->spec.allocator != ALLOCATOR_BUMP)
				pfree(pointer);
		}
		if (page->live > 0)
			break;
		drop_page(lab, page);
	}
}

static void
fill_pages(Lab *lab, HandlePage *page, Size size, int64 count)
{
	for (int64 i = 0; i < count; i++)
	{
		if (page->used == PAGE_HANDLES)
		{
			CHECK_FOR_INTERRUPTS();
			page = add_page(lab, page->owner);
		}
		page->pointers[page->used] = MemoryContextAlloc(page->owner->context, size);
		page->used++;
		page->live++;
	}
}

/* Allocate chunks.  Their handles are consecutive; returns the first. */
int64
lab_alloc(Lab *lab, LabContext *owner, int64 size, int64 count)
{
	HandlePage *volatile page = newest_page(owner);
	volatile int64 first;

	lab_check_request(owner, size);
	if (count < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("count %lld is less than 0", (long long) count));
	if (count == 0)
		return 0;
	lab_check_room(lab, lab_allocation_cost(owner, size, count) +
							((double) count / PAGE_HANDLES + 1) * PAGE_COST);

	if (page == NULL || (count > PAGE_HANDLES - page->used && page->number + 1 != lab->next_page))
		page = add_page(lab, owner);
	first = FIRST_HANDLE(page->number) + page->used;
	PG_TRY();
	{
		fill_pages(lab, page, lab_request_size(owner, size), count);
	}
	PG_CATCH();
	{
		take_back(lab, owner, first);
		lab_charge(lab, owner);
		PG_RE_THROW();
	}
	PG_END_TRY();
	lab_charge(lab, owner);
	return first;
}

/* Find a live chunk that is about to be passed to the server. */
static void **
find_chunk(Lab *lab, int64 handle, const char *action, HandlePage **page)
{
	int64 number = handle > 0 ? (handle - 1) / PAGE_HANDLES : -1;
	PageEntry *entry = hash_search(lab->pages, &number, HASH_FIND, NULL);
	void **slot = entry != NULL ? &entry->page->pointers[(handle - 1) % PAGE_HANDLES] : NULL;

	if (slot == NULL || *slot == NULL)
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("the lab has no chunk with handle %lld", (long long) handle),
			errdetail("It has been freed, or its context has been reset or deleted, or it never "
					  "existed."));
	*page = entry->page;
	if (entry->page->owner->spec.allocator == ALLOCATOR_BUMP)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot %s chunk %lld of a Bump context", action, (long long) handle),
				errdetail("Bump chunks have no header. They go when their context is reset."));
	return slot;
}

/* A chunk's pointer, which is fit for the server's GetMemoryChunk functions. */
void *
lab_pointer(Lab *lab, int64 handle)
{
	HandlePage *page;

	return *find_chunk(lab, handle, "describe", &page);
}

/* The handle stays valid. */
void
lab_realloc(Lab *lab, int64 handle, int64 size)
{
	HandlePage *page;
	void **slot = find_chunk(lab, handle, "resize", &page);

	lab_check_request(page->owner, size);
	if (size > (int64) (GetMemoryChunkSpace(*slot) -
						allocators[page->owner->spec.allocator]->chunk_header_size))
		lab_check_room(lab, lab_allocation_cost(page->owner, size, 1));
	*slot = repalloc(*slot, lab_request_size(page->owner, size));
	lab_charge(lab, page->owner);
}

void
lab_free(Lab *lab, int64 handle)
{
	HandlePage *page;
	void **slot = find_chunk(lab, handle, "free", &page);

	pfree(*slot);
	*slot = NULL;
	lab_charge(lab, page->owner);
	if (--page->live == 0)
		drop_page(lab, page);
}
