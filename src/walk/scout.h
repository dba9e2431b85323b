/*
 * scout.h
 *		Runs ahead of a walk of this process, to hide the latency of memory.
 */
#ifndef MEMCTX_SCOUT_H
#define MEMCTX_SCOUT_H

#include "decode/decode.h"

#define SCOUT_STAGES 3
#define SCOUT_CHAINS 48

/* Starts as all zeroes, but for the first field. */
typedef struct Scout
{
	bool idents;  /* will the walk read them? */
	Address next; /* the context that it will visit next, or 0 */
	int lead;	  /* how many contexts that is ahead of the walk */
	int stage;
	int nchains[SCOUT_STAGES];
	Chain chains[SCOUT_STAGES][SCOUT_CHAINS];
} Scout;

extern void scout_step(Scout *scout, const Source *source, Address current,
					   const char *hidden_name);

#endif /* MEMCTX_SCOUT_H */
