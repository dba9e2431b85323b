/*
 * local.c
 *		This process's memory as a source.
 */
#include "postgres.h"

#include <sys/mman.h>
#include <unistd.h>

#include "source/source.h"

static bool
never_move(Source *source, Address address)
{
	return false;
}

/* Show a page only once the kernel has said that it exists. */
static bool
move_if_mapped(Source *source, Address address)
{
	LocalSource *local = (LocalSource *) source;
	Size page_size = getpagesize();
	Address page = TYPEALIGN_DOWN(page_size, address);
	Address *known = &local->mapped_pages[page / page_size % lengthof(local->mapped_pages)];
	unsigned char resident;

	if (page == 0 || (*known != page && mincore((void *) page, 1, (void *) &resident) != 0))
		return false;
	*known = source->start = source->mapped = page;
	source->length = page_size;
	return true;
}

/*
 * The plain source follows pointers as the server's own statistics do.  With
 * 'distrust', for when damage is suspected, a wild pointer is unreadable
 * rather than fatal, at the price of a system call for each page.
 */
Source *
local_source_init(LocalSource *local, bool distrust)
{
	Source *source = &local->source;

	*source = (Source){.callable = !distrust};
	if (distrust)
	{
		memset(local->mapped_pages, 0, sizeof(local->mapped_pages));
		source->move = move_if_mapped;
	}
	else
	{
		source->start = source->mapped = SOURCE_PAGE_SIZE;
		source->length = SIZE_MAX - SOURCE_PAGE_SIZE;
		source->move = never_move;
	}
	return source;
}
