/*
 * oddities.c
 *		Real contexts that are foreign, torn or damaged.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "walk/walk.h"

PG_FUNCTION_INFO_V1(test_foreign_context);
PG_FUNCTION_INFO_V1(test_ident);
PG_FUNCTION_INFO_V1(test_wild_freelist);

static MemoryContext
lasting_context(const char *name)
{
	return AllocSetContextCreateInternal(TopMemoryContext, name, ALLOCSET_DEFAULT_SIZES);
}

/* Like another extension's allocator: a core tag, with methods of its own. */
Datum
test_foreign_context(PG_FUNCTION_ARGS)
{
	static MemoryContextMethods methods;
	MemoryContext context = lasting_context("foreign");

	methods = *context->methods;
	context->methods = &methods;
	(void) AllocSetContextCreate(context, "below foreign", ALLOCSET_SMALL_SIZES);
	PG_RETURN_INT64(context_id(context));
}

/* A context whose ident is any bytes. */
Datum
test_ident(PG_FUNCTION_ARGS)
{
	MemoryContext context = lasting_context("with ident");

	MemoryContextSetIdentifier(
		context, MemoryContextStrdup(context, TextDatumGetCString(PG_GETARG_DATUM(0))));
	PG_RETURN_INT64(context_id(context));
}

/*
 * Damage a context as a write to freed memory would, or with false mend it.
 * Assert builds check all contexts at COMMIT, so mend it before then.
 */
Datum
test_wild_freelist(PG_FUNCTION_ARGS)
{
	static MemoryContext context;
	static Address *link;

	if (context == NULL)
	{
		context = lasting_context("damaged");
		link = MemoryContextAlloc(context, 64);
		pfree(link);
		link -= PG_VERSION_NUM < 160000;
	}
	*link = PG_GETARG_BOOL(0) ? 0x10000 : 0;
	PG_RETURN_INT64(context_id(context));
}
