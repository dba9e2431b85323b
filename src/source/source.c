/*
 * source.c
 *		Reads that may need more than one window.
 */
#include "postgres.h"

#include "source/source.h"

/*
 * Bring an address into view.  Returns its bytes and cuts *size to the number
 * that are in view, or returns NULL.
 */
static const char *
view(Source *source, Address address, Size *size)
{
	Size offset;

	if (address - source->start >= source->length && !source->move(source, address))
		return NULL;
	offset = address - source->start;
	*size = Min(*size, source->length - offset);
	return (const char *) (source->mapped + offset);
}

bool
source_read_slow(Source *source, Address address, void *out, Size size)
{
	for (Size done = 0; done < size;)
	{
		Size part = size - done;
		const char *bytes = view(source, address + done, &part);

		if (bytes == NULL)
			return false;
		memcpy((char *) out + done, bytes, part);
		done += part;
	}
	return true;
}

/*
 * Copy at most 'limit' bytes of a C string, without its terminator.  Returns
 * their number, or -1 if the string cannot be read.
 */
int
source_read_string(Source *source, Address address, char *out, int limit)
{
	int done = 0;

	while (done < limit)
	{
		Size part = limit - done;
		const char *bytes = view(source, address + done, &part);
		Size length;

		if (bytes == NULL)
			return -1;
		length = strnlen(bytes, part);
		memcpy(out + done, bytes, length);
		done += (int) length;
		if (length < part)
			break;
	}
	return done;
}
