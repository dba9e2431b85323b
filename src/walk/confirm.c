/*
 * confirm.c
 *		Fresh looks that confirm what a copy of changing memory says.
 *
 * A copy is not made in an instant.  Half of a header may be a context's, and
 * the other half what took its place; and the server stores a new context's
 * parent before its other fields.  So a field is believed only when it is seen
 * again together with the parent, while the tree links to the context.  Of two
 * such looks, a change can split only one.
 */
#include "postgres.h"

#include "walk/walk.h"

#define LOOKS 2

#define FIELD_FACT(decoding, offset, size) \
	((SourceFact){(decoding)->context + (offset), (decoding)->image.bytes + (offset), (size)})
#define POINTER_FACT(decoding, field) \
	FIELD_FACT(decoding, offsetof(MemoryContextData, field), sizeof(Address))

/* Where the tree points to a context from, by its own header; 0 for the top. */
Address
link_to_context(const MemoryContextData *header)
{
	if (header->parent == NULL)
		return 0;
	return header->prevchild != NULL ? CONTEXT_FIELD((Address) header->prevchild, nextchild)
									 : CONTEXT_FIELD((Address) header->parent, firstchild);
}

/*
 * Do facts hold of the current context, other than in a process that stands
 * still half way through making it?  There the link to it is missing.  A link
 * that has merely moved shows that the process runs.  The array has room for
 * one more fact.
 */
static bool
hold_while_linked(Decoding *decoding, SourceFact *facts, int count)
{
	Source *source = decoding->source;
	Address link = link_to_context(&decoding->image.header);

	if (link != 0)
	{
		facts[count] = (SourceFact){link, &decoding->context, sizeof(Address)};
		if (source->steady(source, facts, count + 1, LOOKS))
			return true;
		if (source->steady(source, &POINTER_FACT(decoding, prevchild), 1, 1))
			return false;
	}
	return source->steady(source, facts, count, LOOKS);
}

/* Is the current context truly one, and of the kind that its header says? */
bool
confirm_context(Decoding *decoding)
{
	SourceFact facts[SOURCE_MAX_FACTS] = {FIELD_FACT(decoding, 0, sizeof(NodeTag)),
										  POINTER_FACT(decoding, methods),
										  POINTER_FACT(decoding, parent)};

	return hold_while_linked(decoding, facts, 3);
}

/* Is this text what a field of the current context points to, and not someone's data? */
bool
confirm_string(Decoding *decoding, Size field_offset, const char *text, int length)
{
	Address string = *(const Address *) (decoding->image.bytes + field_offset);
	SourceFact facts[SOURCE_MAX_FACTS] = {POINTER_FACT(decoding, parent),
										  FIELD_FACT(decoding, field_offset, sizeof(Address)),
										  {string, text, length},
										  {string + length, "", 1}};

	return hold_while_linked(decoding, facts, length < MAX_TEXT_BYTES ? 4 : 3);
}

/* Does the child that a frame has reached truly lead to its next_child, which may be none? */
bool
confirm_next_child(Source *source, const WalkFrame *frame)
{
	SourceFact facts[] = {
		SOURCE_WORD(CONTEXT_FIELD(frame->last_child, parent), frame->context),
		SOURCE_WORD(CONTEXT_FIELD(frame->last_child, nextchild), frame->next_child),
		SOURCE_WORD(frame->link_to_last, frame->last_child)};

	return source->steady(source, facts, lengthof(facts), LOOKS);
}

/*
 * Load afresh a context that had this name and parent; false if it has been
 * deleted.  The name alone may linger in memory that has a new use, but
 * deletion clears the parent.  Another parent means a move, or that new use.
 */
bool
walk_reload(Walk *walk, Address context, const char *name, MemoryContext parent)
{
	const MemoryContextData *header = &walk->decoding.image.header;

	source_refresh(walk->decoding.source);
	return walk_load(walk, context) && header->name == name &&
		   (header->parent == parent ||
			(header->parent != NULL && confirm_context(&walk->decoding)));
}
