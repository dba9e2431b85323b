/*
 * generation.c
 *		The decoder for Generation, the allocator for chunks that die in order.
 *
 * Freed space is not reused: a block only counts its freed chunks, and goes
 * when all are.  The server's statistics call those chunks' bytes used, and
 * so do we.  The layouts mirror the server's utils/mmgr/generation.c.
 */
#include "postgres.h"

#include "decode/common.h"

#define HAS_KEEPER (PG_VERSION_NUM >= 150000)

typedef struct GenerationContext
{
	MemoryContextData header;
	BlockSize init_block_size;
#if HAS_KEEPER
	BlockSize max_block_size;
	BlockSize next_block_size;
	BlockSize chunk_limit;
#endif
	Address current_block;
#if HAS_KEEPER
	Address spare_block;
#endif
#if HAS_KEEPER && PG_VERSION_NUM < 170000
	Address keeper;
#endif
	ListLinks blocks;
} GenerationContext;

typedef struct GenerationBlock
{
	ListLinks links;
#if PG_VERSION_NUM >= 160000
	Address owner;
#endif
	Size size;
	int nchunks;
	int nfree;
	Address freeptr;
	Address endptr;
} GenerationBlock;

#define CONTEXT_SIZE MAXALIGN(sizeof(GenerationContext))

StaticAssertDecl(CONTEXT_SIZE <= sizeof(ContextImage), "ContextImage is too small");

#if PG_VERSION_NUM >= 160000

typedef MemoryChunk GenerationChunk;

static inline bool
read_chunk(Decoding *decoding, Block *block, Address address, Chunk *chunk)
{
	if (!decode_memory_chunk(decoding, block, address, MCTX_GENERATION_ID, chunk))
		return false;
	if (chunk->state == CHUNK_UNMARKED && block->figures.free_chunks == 0)
		chunk->state = CHUNK_LIVE;
	return true;
}

#else

typedef struct GenerationChunk
{
	Size size;
#ifdef MEMORY_CONTEXT_CHECKING
	Size requested_size;
#endif
	Address block;
	Address owner; /* 0 once freed */
} GenerationChunk;

static inline bool
read_chunk(Decoding *decoding, Block *block, Address address, Chunk *chunk)
{
	GenerationChunk header;

	if (!source_read(decoding->source, address, &header, sizeof(header)))
		return false;
	chunk->size = header.size;
	chunk->state = header.owner == 0 ? CHUNK_FREE : CHUNK_LIVE;
#ifdef MEMORY_CONTEXT_CHECKING
	chunk->requested = (int64) header.requested_size;
#endif
	if (header.size > (Size) decoding->parameters.chunk_limit)
		block->figures.kind = BLOCK_DEDICATED;
	return header.block == block->header &&
		   (header.owner == 0 || header.owner == decoding->context);
}

#endif

/* Report a block's chunks, which must agree with its own counts. */
static bool
decode_block_chunks(Decoding *decoding, Block *block)
{
	BlockFigures counted;

	if (!decode_chunks(decoding, block, sizeof(GenerationChunk), read_chunk, &counted))
		return false;
	if (decoding->depth == DECODE_SAMPLE)
		return true;
	return (counted.chunks == block->figures.chunks &&
			(counted.free_chunks == block->figures.free_chunks ||
			 decoding->run.state == CHUNK_UNMARKED)) ||
		   decode_fail(decoding, FAULT_CHUNK_COUNT);
}

static bool
decode_block(Decoding *decoding, Address address, ListLinks *links)
{
	GenerationBlock header;
	Block block;

	if (!decode_read(decoding, address, &header, sizeof(header), FAULT_BLOCK_LINK))
		return false;
	*links = header.links;
#if PG_VERSION_NUM >= 160000
	if (header.owner != decoding->context)
		return decode_fail(decoding, FAULT_BLOCK_OWNER);
#endif
	if (header.endptr - address != header.size || header.nfree < 0 || header.nfree > header.nchunks)
		return decode_fail(decoding, FAULT_BLOCK_BOUNDS);
	if (!decode_block_begin(decoding, &block, address, MAXALIGN(sizeof(header)), header.freeptr,
							header.endptr))
		return false;
	block.figures.chunks = header.nchunks;
	block.figures.free_chunks = header.nfree;
	if (header.nchunks > 0)
		decoding->parameters.holds_nothing = false;
#if HAS_KEEPER
	if (address == decoding->context + CONTEXT_SIZE)
	{
		block.start = decoding->context;
		block.figures.kind = BLOCK_KEEPER;
	}
	else if (address == ((const GenerationContext *) &decoding->image)->spare_block)
		block.figures.kind = BLOCK_SPARE;
#endif
	return (decoding->depth == DECODE_FIGURES || decode_block_chunks(decoding, &block)) &&
		   decode_block_end(decoding, &block);
}

static bool
generation_decode(Decoding *decoding)
{
	const GenerationContext *set = (const GenerationContext *) &decoding->image;

#if HAS_KEEPER
	decoding->parameters = (ContextParameters){set->init_block_size, set->max_block_size,
											   set->next_block_size, set->chunk_limit, true};
#else
	decoding->parameters =
		(ContextParameters){set->init_block_size, set->init_block_size, set->init_block_size,
							set->init_block_size / 8, true};
	decoding->figures.total_bytes = CONTEXT_SIZE;
#endif
	return decode_block_list(decoding, decoding->context + offsetof(GenerationContext, blocks),
							 &set->blocks, decode_block);
}

static int64
generation_total_bytes(const ContextImage *image)
{
	return image->header.mem_allocated + CONTEXT_SIZE;
}

const Allocator generation_allocator = {
	.name = "Generation",
	.tag = T_GenerationContext,
	.context_size = CONTEXT_SIZE,
	.block_header_size = MAXALIGN(sizeof(GenerationBlock)),
	.chunk_header_size = sizeof(GenerationChunk),
	.decode = generation_decode,
	.total_bytes = generation_total_bytes,
};
