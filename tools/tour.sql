-- What ./dev demo shows.
\pset footer off

CREATE TABLE item AS SELECT n AS id, md5(n::text) AS label FROM generate_series(1, 100000) AS n;
DO $$ BEGIN FOR n IN 1..3000 LOOP
    EXECUTE format('PREPARE q%s AS SELECT label FROM item WHERE id = %s', n, n);
END LOOP; END $$;
BEGIN;
DECLARE sorted CURSOR FOR SELECT * FROM item WHERE id < 30000 ORDER BY label;
MOVE sorted;

\echo 'This backend has prepared 3,000 statements, and has a sort open in a cursor.'
\echo
\set ECHO queries
SELECT memctx_tree(max_lines => 14);
\pset format wrapped
\pset columns 78
SELECT finding, advice FROM memctx_diagnose() \gx
\pset format aligned
SELECT backend_type, contexts, total_bytes, outside_bytes
FROM memctx_processes ORDER BY total_bytes DESC LIMIT 3;

\echo 'Freed chunks wait on freelists, one for each size.'
\echo
SELECT chunk_size, sum(chunks) AS chunks, sum(bytes) AS bytes
FROM memctx_freelists() GROUP BY 1 ORDER BY 1 LIMIT 5;

\echo 'A request is rounded up to a power of two, and gets a header.'
\echo
SELECT * FROM memctx_demo_chunk_space();

\echo 'The eighth chunk does not fit, so the rest of the block is cut up.'
\echo
SELECT step, total_nblocks, free_bytes, freelists
FROM memctx_demo_freelist() WHERE step IN (1, 7, 8, 11);

\echo 'A context that moves becomes the first child.'
\echo
SELECT step, parent, array_agg(name ORDER BY position) AS children
FROM memctx_demo_parent_switch() GROUP BY 1, 2 ORDER BY 1 DESC, 2;

\echo 'Only an assert build traps palloc in a critical section.'
\echo
SELECT allowed, outcome FROM memctx_demo_critical_section();

\echo 'The same requests, of 1 to 255 bytes, in each allocator.'
\echo
SELECT allocator, requested_bytes, chunk_bytes, total_bytes FROM memctx_demo_allocators();

\echo 'Next: ./dev psql, with docs/tutorial.md.'
