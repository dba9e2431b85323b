/*
 * slab.c
 *		The decoder for Slab, the allocator for chunks of one size.
 *
 * Each block has its own freelist, and sits on one of several lists according
 * to how full it is; list 0 holds the full blocks.  We report the freelists of
 * all blocks as one.  The layouts mirror the server's utils/mmgr/slab.c,
 * which was rewritten in 16.
 */
#include "postgres.h"

#include "decode/common.h"

#if PG_VERSION_NUM >= 160000

typedef struct SlabContext
{
	MemoryContextData header;
	BlockSize chunk_size;
	BlockSize full_chunk_size;
	BlockSize block_size;
	int32 chunks_per_block;
	int32 current_list;
#ifdef MEMORY_CONTEXT_CHECKING
	Address check_scratch;
#endif
	int32 list_shift;
	ListLinks parked;
	uint32 nparked;
	ListLinks lists[3];
} SlabContext;

typedef struct SlabBlock
{
	Address owner;
	int32 nfree; /* includes nunused */
	int32 nunused;
	Address first_free;
	Address first_unused;
	ListLinks links;
} SlabBlock;

typedef MemoryChunk SlabChunk;

#define LIST_COUNT(slab)	  lengthof((slab)->lists)
#define UNTOUCHED_SLOTS(head) ((head)->nunused)

static Size
header_size(const SlabContext *slab)
{
#ifdef MEMORY_CONTEXT_CHECKING
	return sizeof(SlabContext) + slab->chunks_per_block * sizeof(bool);
#else
	return sizeof(SlabContext);
#endif
}

static bool
block_is_ours(const Decoding *decoding, const SlabBlock *header)
{
	return header->owner == decoding->context;
}

static Address
first_free_chunk(const SlabContext *slab, const SlabBlock *header, const Block *block)
{
	return header->first_free;
}

static bool
next_free_chunk(Decoding *decoding, const SlabContext *slab, const Block *block, Address *chunk)
{
	return source_read(decoding->source, *chunk + sizeof(SlabChunk), chunk, sizeof(*chunk));
}

static bool
live_chunk_is_sound(Decoding *decoding, Block *block, Address address)
{
	Chunk chunk;

	return decode_memory_chunk(decoding, block, address, MCTX_SLAB_ID, &chunk) &&
		   chunk.size == MAXALIGN(decoding->parameters.chunk_limit);
}

#else

typedef struct SlabContext
{
	MemoryContextData header;
	Size chunk_size;
	Size full_chunk_size;
	Size block_size;
	Size header_size;
	int chunks_per_block;
	int min_free_chunks;
	int nblocks;
#ifdef MEMORY_CONTEXT_CHECKING
	Address check_scratch;
#endif
	ListLinks lists[FLEXIBLE_ARRAY_MEMBER]; /* by number of free chunks */
} SlabContext;

typedef struct SlabBlock
{
	ListLinks links;
	int nfree;
	int first_free; /* a slot number; chunks_per_block ends the list */
} SlabBlock;

typedef struct SlabChunk
{
	Address block;
	Address owner;
} SlabChunk;

#define LIST_COUNT(slab)	  ((Size) (slab)->chunks_per_block + 1)
#define UNTOUCHED_SLOTS(head) 0

static Size
header_size(const SlabContext *slab)
{
	return slab->header_size;
}

static bool
block_is_ours(const Decoding *decoding, const SlabBlock *header)
{
	return true; /* only its chunks say */
}

static Address
slot_address(const SlabContext *slab, const Block *block, int slot)
{
	return slot == slab->chunks_per_block ? 0 : block->first_chunk + slot * slab->full_chunk_size;
}

static Address
first_free_chunk(const SlabContext *slab, const SlabBlock *header, const Block *block)
{
	return slot_address(slab, block, header->first_free);
}

static bool
next_free_chunk(Decoding *decoding, const SlabContext *slab, const Block *block, Address *chunk)
{
	int32 slot;

	if (!source_read(decoding->source, *chunk + sizeof(SlabChunk), &slot, sizeof(slot)))
		return false;
	*chunk = slot_address(slab, block, slot);
	return true;
}

static bool
live_chunk_is_sound(Decoding *decoding, Block *block, Address address)
{
	SlabChunk header;

	return source_read(decoding->source, address, &header, sizeof(header)) &&
		   header.block == block->header && header.owner == decoding->context;
}

#endif

#define BLOCK_HEADER_SIZE MAXALIGN(sizeof(SlabBlock))
#define SLAB(decoding)	  ((const SlabContext *) &(decoding)->image)
#define HEAD_ADDRESS(decoding, i) \
	((decoding)->context + offsetof(SlabContext, lists) + (i) * sizeof(ListLinks))

StaticAssertDecl(sizeof(SlabContext) <= sizeof(ContextImage), "ContextImage is too small");

/* Note the chunks on a block's freelist, which must be as long as it says. */
static bool
decode_freelist(Decoding *decoding, const SlabBlock *header, const Block *block, Address untouched)
{
	const SlabContext *slab = SLAB(decoding);
	Address chunk = first_free_chunk(slab, header, block);

	for (int left = header->nfree - UNTOUCHED_SLOTS(header); left > 0; left--)
	{
		if (chunk < block->first_chunk || chunk >= untouched ||
			(chunk - block->first_chunk) % slab->full_chunk_size != 0 ||
			!decode_note_free(decoding, chunk) || !next_free_chunk(decoding, slab, block, &chunk) ||
			!decode_step(decoding))
			return decode_fail(decoding, FAULT_FREELIST);
	}
	return chunk == 0 || decode_fail(decoding, FAULT_FREELIST);
}

static bool
decode_live_chunk(Decoding *decoding, Block *block, Address address, Chunk *chunk)
{
	if (decoding->depth == DECODE_CHECK && !live_chunk_is_sound(decoding, block, address))
		return decode_fail(decoding, FAULT_CHUNK_HEADER);
#ifdef MEMORY_CONTEXT_CHECKING
	chunk->requested = SLAB(decoding)->chunk_size;
	return decode_check_sentinel(decoding, address + sizeof(SlabChunk), chunk);
#else
	return true;
#endif
}

static bool
decode_slots(Decoding *decoding, const SlabBlock *header, Block *block)
{
	Size stride = SLAB(decoding)->full_chunk_size;
	Address untouched = block->chunks_end - UNTOUCHED_SLOTS(header) * stride;

	if (decoding->depth != DECODE_SAMPLE && !decode_freelist(decoding, header, block, untouched))
		return false;
	for (Address address = block->first_chunk;
		 address < block->chunks_end && !decode_past_sample(decoding, block, address);
		 address += stride)
	{
		Chunk chunk = {stride - sizeof(SlabChunk), UNKNOWN, CHUNK_LIVE};

		if (address >= untouched)
			chunk.state = CHUNK_UNTOUCHED;
		else if (address_set_contains(&decoding->free_chunks, address))
			chunk.state = CHUNK_FREE;
		else if (!decode_live_chunk(decoding, block, address, &chunk))
			return false;
		if (!decode_report_chunk(decoding, block, address, sizeof(SlabChunk), &chunk))
			return false;
	}
	return true;
}

/* Read and check the header of the block whose list node is given. */
static bool
begin_block(Decoding *decoding, Address node, SlabBlock *header, Block *block)
{
	const SlabContext *slab = SLAB(decoding);
	Address address = node - offsetof(SlabBlock, links);
	Size slots_size = (Size) slab->chunks_per_block * slab->full_chunk_size;

	if (!decode_read(decoding, address, header, sizeof(*header), FAULT_BLOCK_LINK))
		return false;
	if (!block_is_ours(decoding, header))
		return decode_fail(decoding, FAULT_BLOCK_OWNER);
	if (UNTOUCHED_SLOTS(header) < 0 || header->nfree < UNTOUCHED_SLOTS(header) ||
		header->nfree > slab->chunks_per_block)
		return decode_fail(decoding, FAULT_BLOCK_BOUNDS);
	return decode_block_begin(decoding, block, address, BLOCK_HEADER_SIZE,
							  address + BLOCK_HEADER_SIZE + slots_size, address + slab->block_size);
}

static bool
decode_block(Decoding *decoding, Address node, ListLinks *links, bool listed_as_full)
{
	const SlabContext *slab = SLAB(decoding);
	SlabBlock header;
	Block block;

	if (!begin_block(decoding, node, &header, &block))
		return false;
	*links = header.links;

	/*
	 * A block in use moves from list to list, and then leads into another
	 * list than the one we are on.  The sum of the blocks will tell whether
	 * that cost us any.
	 */
	if (decoding->source->changing && ((header.nfree == 0) != listed_as_full ||
									   links->next - decoding->context < header_size(slab)))
		links->next = 0;

	block.figures.chunks = slab->chunks_per_block;
	block.figures.free_chunks = header.nfree;
	block.figures.free_bytes = (int64) header.nfree * slab->full_chunk_size;
	return (decoding->depth == DECODE_FIGURES || decode_slots(decoding, &header, &block)) &&
		   decode_block_end(decoding, &block);
}

static bool
decode_full_block(Decoding *decoding, Address node, ListLinks *links)
{
	return decode_block(decoding, node, links, true);
}

static bool
decode_open_block(Decoding *decoding, Address node, ListLinks *links)
{
	return decode_block(decoding, node, links, false);
}

#if PG_VERSION_NUM >= 160000
static bool
decode_parked_block(Decoding *decoding, Address node, ListLinks *links)
{
	SlabBlock header;
	Block block;

	if (!begin_block(decoding, node, &header, &block))
		return false;
	*links = header.links;
	block.figures =
		(BlockFigures){.kind = BLOCK_PARKED, .tail_bytes = block.end - block.first_chunk};
	return decode_block_end(decoding, &block);
}
#endif

/* Get a list's head, from the same moment as the image if that holds it. */
static bool
read_list_head(Decoding *decoding, Size i, ListLinks *head)
{
	Size offset = HEAD_ADDRESS(decoding, i) - decoding->context;

	if (offset >= sizeof(SlabContext))
		return decode_read(decoding, HEAD_ADDRESS(decoding, i), head, sizeof(*head), FAULT_HEADER);
	memcpy(head, decoding->image.bytes + offset, sizeof(*head));
	return true;
}

static bool
slab_decode(Decoding *decoding)
{
	const SlabContext *slab = SLAB(decoding);
	ContextFigures *figures = &decoding->figures;
	ListLinks full;

	if (slab->block_size > MAX_SANE_SIZE || slab->block_size < BLOCK_HEADER_SIZE ||
		slab->full_chunk_size <= sizeof(SlabChunk) ||
		slab->full_chunk_size != MAXALIGN_DOWN(slab->full_chunk_size) ||
		slab->chunk_size > slab->full_chunk_size - sizeof(SlabChunk) ||
		slab->chunks_per_block < 1 ||
		(Size) slab->chunks_per_block !=
			(slab->block_size - BLOCK_HEADER_SIZE) / slab->full_chunk_size ||
		header_size(slab) > MAX_SANE_SIZE)
		return decode_fail(decoding, FAULT_HEADER);
	decoding->parameters = (ContextParameters){slab->block_size, slab->block_size, slab->block_size,
											   slab->chunk_size, slab->header.mem_allocated == 0};
	figures->total_bytes = header_size(slab);

	/* The full blocks are many and rarely change, so they can wait. */
	if (!read_list_head(decoding, 0, &full))
		return false;
	for (Size i = 1; i < LIST_COUNT(slab); i++)
	{
		ListLinks head;

		if (!decode_step(decoding) || !read_list_head(decoding, i, &head) ||
			!decode_block_list(decoding, HEAD_ADDRESS(decoding, i), &head, decode_open_block))
			return false;
	}
	if (!decode_block_list(decoding, HEAD_ADDRESS(decoding, 0), &full, decode_full_block))
		return false;
#if PG_VERSION_NUM >= 160000
	if (!decode_block_list(decoding, decoding->context + offsetof(SlabContext, parked),
						   &slab->parked, decode_parked_block))
		return false;
#endif

	decoding->nfreelists = 1;
	decoding->freelists[0] = (Freelist){slab->full_chunk_size - sizeof(SlabChunk),
										figures->free_chunks, figures->free_bytes};
	return true;
}

static int64
slab_total_bytes(const ContextImage *image)
{
	return image->header.mem_allocated + header_size((const SlabContext *) image);
}

const Allocator slab_allocator = {
	.name = "Slab",
	.tag = T_SlabContext,
	.context_size = sizeof(SlabContext),
	.block_header_size = BLOCK_HEADER_SIZE,
	.chunk_header_size = sizeof(SlabChunk),
	.decode = slab_decode,
	.total_bytes = slab_total_bytes,
};
