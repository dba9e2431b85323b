/*
 * bump.c
 *		The decoder for Bump, the allocator whose chunks cannot be freed.
 *
 * Its chunks have no headers, so they can be told apart only on builds with
 * memory checking.  The layouts mirror the server's utils/mmgr/bump.c.
 */
#include "postgres.h"

#include "decode/common.h"

#if PG_VERSION_NUM >= 170000

typedef struct BumpContext
{
	MemoryContextData header;
	BlockSize init_block_size;
	BlockSize max_block_size;
	BlockSize next_block_size;
	BlockSize chunk_limit;
	ListLinks blocks;
} BumpContext;

typedef struct BumpBlock
{
	ListLinks links;
#ifdef MEMORY_CONTEXT_CHECKING
	Address owner;
#endif
	Address freeptr;
	Address endptr;
} BumpBlock;

#define CONTEXT_SIZE MAXALIGN(sizeof(BumpContext))

StaticAssertDecl(CONTEXT_SIZE <= sizeof(ContextImage), "ContextImage is too small");

#ifdef MEMORY_CONTEXT_CHECKING

#define CHUNK_HEADER_SIZE sizeof(MemoryChunk)

static inline bool
read_chunk(Decoding *decoding, Block *block, Address address, Chunk *chunk)
{
	return decode_memory_chunk(decoding, block, address, MCTX_BUMP_ID, chunk) &&
		   chunk->state == CHUNK_LIVE;
}

static bool
decode_contents(Decoding *decoding, const BumpBlock *header, Block *block)
{
	BlockFigures counted;

	if (header->owner != decoding->context)
		return decode_fail(decoding, FAULT_BLOCK_OWNER);
	if (decoding->depth == DECODE_FIGURES)
		return true;
	if (!decode_chunks(decoding, block, CHUNK_HEADER_SIZE, read_chunk, &counted))
		return false;
	block->figures.chunks = counted.chunks;
	return true;
}

#else

#define CHUNK_HEADER_SIZE 0

static bool
decode_contents(Decoding *decoding, const BumpBlock *header, Block *block)
{
	block->figures.chunks = block->chunks_end > block->first_chunk ? UNKNOWN : 0;
	return true;
}

#endif

static bool
decode_block(Decoding *decoding, Address address, ListLinks *links)
{
	BumpBlock header;
	Block block;

	if (!decode_read(decoding, address, &header, sizeof(header), FAULT_BLOCK_LINK) ||
		!decode_block_begin(decoding, &block, address, MAXALIGN(sizeof(header)), header.freeptr,
							header.endptr))
		return false;
	*links = header.links;
	if (address == decoding->context + CONTEXT_SIZE)
		block.figures.kind = BLOCK_KEEPER;
	if (block.chunks_end > block.first_chunk)
		decoding->parameters.holds_nothing = false;
	return decode_contents(decoding, &header, &block) && decode_block_end(decoding, &block);
}

static bool
bump_decode(Decoding *decoding)
{
	const BumpContext *set = (const BumpContext *) &decoding->image;

	decoding->parameters = (ContextParameters){set->init_block_size, set->max_block_size,
											   set->next_block_size, set->chunk_limit, true};
	return decode_block_list(decoding, decoding->context + offsetof(BumpContext, blocks),
							 &set->blocks, decode_block);
}

/* The server's statistics leave the context's own struct out. */
static int64
bump_total_bytes(const ContextImage *image)
{
	return image->header.mem_allocated - CONTEXT_SIZE;
}

const Allocator bump_allocator = {
	.name = "Bump",
	.tag = T_BumpContext,
	.context_size = CONTEXT_SIZE,
	.block_header_size = MAXALIGN(sizeof(BumpBlock)),
	.chunk_header_size = CHUNK_HEADER_SIZE,
	.decode = bump_decode,
	.total_bytes = bump_total_bytes,
};

#else

const Allocator bump_allocator = {.name = "Bump"};

#endif
