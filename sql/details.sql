\pset format unaligned

SELECT memctx_lab_create('study', max_block_size => 65536) AS id \gset
SELECT count(*) FROM memctx_lab_alloc(:id, 100, 10);
SELECT count(memctx_lab_free(h)) FROM memctx_lab_alloc(:id, 20, 3) AS h;
SELECT count(*) FROM memctx_lab_alloc(:id, 20001);
SELECT memctx_lab_add_callback(:id, 'x');

SELECT block, kind, chunks, free_chunks, total_bytes - overhead AS total
FROM memctx_blocks(context_id => :id),
     LATERAL (SELECT sum(value) FILTER (WHERE kind = 'dedicated') FROM memctx_limits()
              WHERE name ~ '^ALLOC_') AS h (overhead);
SELECT total_bytes FROM memctx_blocks(context_id => :id) WHERE kind = 'keeper';
SELECT freelist, chunk_size, chunks, bytes / chunks - value AS without_header
FROM memctx_freelists(context_id => :id), memctx_limits() WHERE name = 'ALLOC_CHUNKHDRSZ';
SELECT chunk_size, live_chunks, free_chunks, live_bytes, chunks
FROM memctx_chunk_sizes(context_id => :id);
SELECT init_block_size, max_block_size, next_block_size, chunk_limit, is_empty,
       allow_in_critical_section, reset_callbacks
FROM memctx_parameters(context_id => :id);
SELECT allow_in_critical_section FROM memctx_parameters(context_id => id_of('ErrorContext'));

-- Chunks lie end to end, and only assert builds know what was requested.
SELECT block, chunk_size, is_free, count(*), bool_and(gap = 0) AS adjacent,
       bool_and(requested IS NOT DISTINCT FROM
                CASE WHEN assert AND NOT is_free THEN CASE block WHEN 1 THEN 100 ELSE 20001 END END)
           AS requested
FROM build,
     (SELECT *, lead(block_offset) OVER (PARTITION BY block) - block_offset - space AS gap
      FROM memctx_chunks(context_id => :id)) AS c
GROUP BY 1, 2, 3 ORDER BY 1, 2;

-- Without an id, every context.
SELECT count(DISTINCT context_id) > 100 AS all_contexts FROM memctx_blocks();

-- is_empty is the server's: nothing allocated since the reset, and no children.
SELECT count(memctx_lab_create('empty ' || type, type,
                               chunk_size => CASE type WHEN 'Slab' THEN 8 END)) > 2 AS made
FROM types;
\set empties 'SELECT DISTINCT is_empty FROM memctx_parameters(), memctx_contexts() WHERE id = context_id AND name ~ ''^empty'''
:empties;
SELECT count(*) > 2 AS allocated FROM types, memctx_lab_alloc(id_of('empty ' || type), 8);
:empties;
SELECT is_empty FROM memctx_parameters(context_id => id_of('memctx_lab'));

-- Sizes that share a slot of the tally still come out as one row each.
SELECT memctx_lab_create('sizes', 'generation') AS sizes \gset
SELECT count(*) FROM generate_series(1, 3), unnest('{7,16391}'::int[]) AS s,
                     memctx_lab_alloc(:sizes, s + 0 * generate_series);
SELECT chunk_size, live_chunks FROM memctx_chunk_sizes(context_id => :sizes);

SELECT error_of(format('SELECT %s(context_id => 42)', f))
FROM unnest('{memctx_blocks,memctx_chunks,memctx_freelists,memctx_chunk_sizes,memctx_parameters}'::text[]) AS f
GROUP BY 1;
SELECT error_of('SELECT memctx_blocks(context_id => -1)');

SELECT name, value FROM memctx_limits() WHERE name !~ 'HDRSZ|CHECKING';
SELECT array_agg(value) = CASE WHEN major < 16 AND assert THEN '{24,40}'
                               WHEN major < 16 OR assert THEN '{16,40}'
                               ELSE '{8,40}' END::bigint[] AS header_sizes
FROM memctx_limits(), build WHERE name ~ '^ALLOC_' GROUP BY major, assert;
SELECT bool_and(value = assert::int) AS flags FROM memctx_limits(), build WHERE name ~ 'CHECKING';
