/*
 * remote.c
 *		Another process's memory as a source, through process_vm_readv().
 *
 * A system call costs about as much as copying two pages, so pages are kept
 * in a direct-mapped cache, and a run of misses in one direction reads ahead.
 * The target takes no part, and is never stopped or written to.
 */
#include "postgres.h"

#include <sys/uio.h>

#include "source/source.h"

#define CACHE_PAGES		 512
#define MAX_READ_AHEAD	 32 /* pages */
#define RUN_MAX_GAP		 3	/* pages that a run may skip */
#define RUN_MAX_IDLENESS 16 /* fetches after which a run is over */

typedef struct CachedPage
{
	Address number; /* address / SOURCE_PAGE_SIZE */
	uint64 time;	/* 0 if the entry is empty */
	int run;		/* how many pages came with it */
} CachedPage;

struct RemoteSource
{
	Source source;
	int pid;
	CachedPage pages[CACHE_PAGES];
	char *bytes;
};

static bool
read_ranges(int pid, void *out, Size size, const struct iovec *ranges, int count)
{
#ifdef __linux__
	struct iovec local = {out, size};

	return process_vm_readv(pid, &local, 1, ranges, count, 0) == (ssize_t) size;
#else
	errno = ENOSYS;
	return false;
#endif
}

static bool
fetch(RemoteSource *remote, Address first, int count)
{
	int slot = first % CACHE_PAGES;
	struct iovec range = {(void *) (first * SOURCE_PAGE_SIZE), (Size) count * SOURCE_PAGE_SIZE};
	bool ok = read_ranges(remote->pid, remote->bytes + (Size) slot * SOURCE_PAGE_SIZE,
						  range.iov_len, &range, 1);
	uint64 time = ++remote->source.clock;

	/* A failed read may still have overwritten some slots. */
	for (int i = 0; i < count; i++)
		remote->pages[slot + i] = (CachedPage){first + i, ok ? time : 0, count};
	return ok;
}

/* The size of the recent fetch that brought a page, or 0. */
static int
recent_run(const RemoteSource *remote, Address number)
{
	const CachedPage *page = &remote->pages[number % CACHE_PAGES];

	if (page->number != number || page->time == 0 ||
		page->time + RUN_MAX_IDLENESS < remote->source.clock)
		return 0;
	return page->run;
}

/* If a missed page continues a run, fetch twice as much as last time. */
static bool
fetch_ahead(RemoteSource *remote, Address number)
{
	int slot = number % CACHE_PAGES;

	/* A page that is only too old is no sign of a scan. */
	if (remote->pages[slot].number == number)
		return false;
	for (int gap = 1; gap <= RUN_MAX_GAP; gap++)
	{
		int above = recent_run(remote, number + gap);
		int below = recent_run(remote, number - gap);
		int count = Min(2 * Max(above, below), MAX_READ_AHEAD);

		if (above > 0 && below > 0)
			break;
		if (above > 0)
		{
			count = Min(count, slot + 1);
			return fetch(remote, number + 1 - count, count);
		}
		if (below > 0)
			return fetch(remote, number, Min(count, CACHE_PAGES - slot));
	}
	return false;
}

static bool
remote_move(Source *source, Address address)
{
	RemoteSource *remote = (RemoteSource *) source;
	Address number = address / SOURCE_PAGE_SIZE;
	Size slot = number % CACHE_PAGES;
	const CachedPage *page = &remote->pages[slot];

	if (page->number != number || page->time == 0 || page->time < source->oldest_time)
	{
		source->length = 0;
		if (!fetch_ahead(remote, number) && !fetch(remote, number, 1))
			return false;
	}
	source->start = number * SOURCE_PAGE_SIZE;
	source->length = SOURCE_PAGE_SIZE;
	source->mapped = (uintptr_t) (remote->bytes + slot * SOURCE_PAGE_SIZE);
	source->window_time = page->time;
	return true;
}

static bool
remote_steady(Source *source, SourceWord a, SourceWord b, int looks)
{
	struct iovec ranges[2 * SOURCE_MAX_LOOKS] = {0};
	Address seen[2 * SOURCE_MAX_LOOKS];
	int count = 2 * looks;

	Assert(looks <= SOURCE_MAX_LOOKS);
	for (int i = 0; i < count; i++)
		ranges[i] = (struct iovec){(void *) (i % 2 ? b : a).address, sizeof(Address)};
	if (!read_ranges(((RemoteSource *) source)->pid, seen, count * sizeof(Address), ranges, count))
		return false;
	for (int i = 0; i < count; i++)
	{
		if (seen[i] != (i % 2 ? b : a).value)
			return false;
	}
	return true;
}

/* Make a source for a process, in the current memory context. */
Source *
remote_source_create(int pid)
{
	RemoteSource *remote = palloc0(sizeof(RemoteSource));

	remote->source.move = remote_move;
	remote->source.steady = remote_steady;
	remote->pid = pid;
	remote->bytes =
		(char *) CACHELINEALIGN(palloc((Size) CACHE_PAGES * SOURCE_PAGE_SIZE + PG_CACHE_LINE_SIZE));
	return &remote->source;
}

/* Try to read one byte.  Returns 0, or the kernel's reason for not doing so. */
int
remote_source_probe(int pid, Address address)
{
	char byte;
	struct iovec range = {(void *) address, 1};

	return read_ranges(pid, &byte, 1, &range, 1) ? 0 : errno;
}
