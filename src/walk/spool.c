/*
 * spool.c
 *		Holds a walk's records: in memory, and beyond a limit in a file.
 *
 * This is a BufFile in spirit, but it neither pallocs nor raises errors:
 * either would disturb the very contexts being walked.  The large buffer is
 * mapped directly, so that malloc has nothing to keep afterwards.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/file_utils.h"
#include "miscadmin.h"
#include "port/pg_iovec.h"
#include "storage/fd.h"

#include "walk/spool.h"

#define TEMP_DIRECTORY "base/" PG_TEMP_FILES_DIR

/* Given a file, the spool owns it, and keeps only a small buffer. */
void
spool_init(Spool *spool, int fd)
{
	*spool = (Spool){.fd = fd};
}

static void
release_buffer(Spool *spool)
{
	if (spool->capacity == SPOOL_LARGE)
		munmap(spool->buffer, SPOOL_LARGE);
	else
		free(spool->buffer);
}

void
spool_release(Spool *spool)
{
	release_buffer(spool);
	if (spool->fd >= 0)
		close(spool->fd);
	spool_init(spool, -1);
}

/* A name that the server cleans up after a crash, and leaves out of backups. */
void
spool_file_path(char *path, int pid, uint32 number)
{
	snprintf(path, MAXPGPATH, TEMP_DIRECTORY "/" PG_TEMP_FILE_PREFIX "%d.memctx%u", pid, number);
}

int
spool_create_file(const char *path)
{
	(void) MakePGDirectory(TEMP_DIRECTORY);
	return open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR);
}

static bool
fail(Spool *spool, int error)
{
	if (spool->error == 0)
		spool->error = error;
	return false;
}

static bool
write_at(Spool *spool, const void *bytes, Size size, uint64 position)
{
	struct iovec range = {unconstify(void *, bytes), size};

	return pg_pwritev_with_retry(spool->fd, &range, 1, (off_t) position) >= 0 || fail(spool, errno);
}

/* Move the buffer's contents to the file. */
static bool
flush(Spool *spool)
{
	if (spool->error != 0)
		return false;
	if (spool->max_file != 0 && spool_position(spool) > spool->max_file)
		return fail(spool, EFBIG);
	if (spool->fd < 0)
	{
		char path[MAXPGPATH];

		spool_file_path(path, MyProcPid, 0);
		spool->fd = spool_create_file(path);
		if (spool->fd < 0)
			return fail(spool, errno);
		unlink(path);
	}
	if (spool->used > 0 && !write_at(spool, spool->buffer, spool->used, spool->in_file))
		return false;
	spool->in_file += spool->used;
	spool->used = 0;
	return true;
}

static bool
allocate_small(Spool *spool)
{
	spool->buffer = malloc(SPOOL_SMALL);
	if (spool->buffer == NULL)
		return fail(spool, ENOMEM);
	spool->capacity = SPOOL_SMALL;
	return true;
}

static bool
enlarge(Spool *spool)
{
	char *large =
		mmap(NULL, SPOOL_LARGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (large == MAP_FAILED)
		return false;
#ifdef MADV_HUGEPAGE
	/* Page faults would otherwise cost as much as the walk. */
	(void) madvise(large + SPOOL_LARGE / 16, SPOOL_LARGE - SPOOL_LARGE / 16, MADV_HUGEPAGE);
#endif
	memcpy(large, spool->buffer, spool->used);
	release_buffer(spool);
	spool->buffer = large;
	spool->capacity = SPOOL_LARGE;
	return true;
}

bool
spool_make_room(Spool *spool)
{
	if (spool->buffer == NULL)
		return allocate_small(spool);
	if (spool->consumer != NULL)
	{
		const Record *record;

		while ((record = spool_next(spool)) != NULL)
			spool->consumer(record, spool->consumer_arg);
		spool->used = spool->cursor = 0;
		return true;
	}
	if (spool->fd < 0 && spool->capacity == SPOOL_SMALL && enlarge(spool))
		return true;
	return flush(spool);
}

/* End the writing.  If there is a file, it then holds exactly the records. */
bool
spool_finish(Spool *spool)
{
	if (spool->fd < 0)
		return true;
	return flush(spool) &&
		   (ftruncate(spool->fd, (off_t) spool->in_file) == 0 || fail(spool, errno));
}

/* Forget the records from a position on. */
void
spool_truncate(Spool *spool, uint64 position)
{
	spool->in_file = Min(spool->in_file, position);
	spool->used = position - spool->in_file;
}

/* Fill in a field of an earlier record. */
void
spool_patch(Spool *spool, uint64 position, int64 value)
{
	if (position >= spool->in_file)
		memcpy(spool->buffer + (position - spool->in_file), &value, sizeof(value));
	else
		write_at(spool, &value, sizeof(value), position);
}

/* Start reading back, after spool_finish. */
void
spool_rewind(Spool *spool)
{
	spool->cursor = 0;
	spool->file_cursor = 0;
	if (spool->in_file > 0)
		spool->used = 0;
}

/* Slide the buffer along the file, to start at the next record. */
static bool
refill(Spool *spool)
{
	uint64 from = spool->file_cursor - (spool->used - spool->cursor);
	Size size = Min(spool->in_file - from, SPOOL_SMALL);

	if (spool->buffer == NULL && !allocate_small(spool))
		return false;
	errno = EIO;
	if (pread(spool->fd, spool->buffer, size, (off_t) from) != (ssize_t) size)
		return fail(spool, errno);
	spool->file_cursor = from + size;
	spool->cursor = 0;
	spool->used = size;
	return true;
}

/* The next record, valid until the one after; NULL at the end or on error. */
const Record *
spool_next(Spool *spool)
{
	const Record *record;

	if (spool->file_cursor < spool->in_file && spool->used - spool->cursor < MAX_RECORD_SIZE &&
		!refill(spool))
		return NULL;
	if (spool->cursor >= spool->used)
		return NULL;
	record = (const Record *) (spool->buffer + spool->cursor);
	spool->cursor += record->size;
	return record;
}
