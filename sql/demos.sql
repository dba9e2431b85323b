\pset format unaligned

-- Leave recycled AllocSets with another chunk limit behind.
SELECT count(*) FROM (SELECT array_agg(n) FROM generate_series(1, 100) AS n GROUP BY n % 7) AS s;

SELECT requested, chunk_size, space = chunk_size + header_size AS adds_up,
       space - chunk_size = CASE WHEN major < 16 THEN 16 ELSE 8 END + 8 * assert::int AS as_expected
FROM memctx_demo_chunk_space(), build;
SELECT requested, chunk_size FROM memctx_demo_chunk_space('{0,1,8,9,8192,8193}');
SELECT error_of(format('SELECT memctx_demo_%s(%L)', demo, sizes))
FROM unnest('{chunk_space,allocators}'::text[]) AS demo,
     unnest(ARRAY['{-1}', '{1073741824}', '{NULL}']) AS sizes
GROUP BY 1 ORDER BY 1;

SELECT * FROM memctx_demo_parent_switch();

SELECT allowed, outcome = CASE WHEN assert AND NOT allowed THEN 'trapped' ELSE 'allocated' END AS as_expected,
       coalesce(message ~ '^TRAP: .*CritSectionCount', false) = (outcome = 'trapped') AS message
FROM memctx_demo_critical_section(), build;

-- Free bytes after steps 1, 7, 8, 10 and 11; free chunks and total in the end.
CREATE TEMP VIEW expected AS
SELECT free::bigint[], chunks, total
FROM build JOIN (VALUES
    (14, 15, false, '{6888,648,7760,5680,5680}', 3, 18488),
    (14, 15, true,  '{6880,592,7696,5600,5600}', 2, 18496),
    (16, 16, false, '{6896,704,7824,5760,5760}', 3, 18480),
    (16, 16, true,  '{6888,648,7760,5680,5680}', 3, 18496),
    (17, 18, false, '{6920,728,7848,5784,5784}', 3, 18480),
    (17, 18, true,  '{6912,672,7784,5704,5704}', 2, 18496)
) AS v (oldest, newest, with_assert, free, chunks, total)
ON major BETWEEN oldest AND newest AND assert = with_assert;

CREATE TEMP TABLE steps AS
SELECT run, d.* FROM unnest('{first,second}'::text[]) AS run,
     LATERAL (SELECT * FROM memctx_demo_freelist() WHERE run IS NOT NULL OFFSET 0) AS d;

-- The same by hand.
DO $$
DECLARE context bigint := memctx_lab_create('by hand', max_block_size => 8192);
BEGIN
    FOR step IN 1..11 LOOP
        PERFORM memctx_lab_alloc(context, CASE step WHEN 11 THEN 2048 ELSE 1024 END);
        INSERT INTO steps (run, step, total_bytes, free_bytes, free_chunks)
        SELECT 'by hand', step, total_bytes, free_bytes, free_chunks
        FROM memctx_contexts() WHERE id = context;
    END LOOP;
END $$;

SELECT run, (array_agg(free_bytes ORDER BY step), max(free_chunks), max(total_bytes))
            = (free, chunks, total) AS as_expected
FROM steps, expected WHERE step IN (1, 7, 8, 10, 11) GROUP BY run, free, chunks, total ORDER BY run;
SELECT step, requested, chunk_limit, least(total_bytes, 18000) AS total, total_nblocks,
       (SELECT sum(n) FROM unnest(freelists) AS n) = free_chunks AS listed, freelists[7] AS of_512
FROM steps WHERE run = 'first' AND step >= 7;

SELECT * FROM memctx_demo_lifecycle() WHERE operation !~ 'ResetChildren';

-- From 17, this one resets parents before their children.
SELECT name, survives, is_empty, total_nblocks, first_callback = second_callback + 1 AS newest_first,
       (second_callback = 1) = (name = CASE WHEN major < 17 THEN 'grandchild' ELSE 'child' END) AS in_order
FROM memctx_demo_lifecycle(), build WHERE operation ~ 'ResetChildren';

SELECT owner, owned_by_other, parent,
       stats = format('my context: 8192 total in 1 blocks; %s free (0 chunks); %s used', 8192 - used, used) AS stats
FROM memctx_demo_ownership(), build,
     LATERAL (SELECT CASE WHEN major < 16 THEN 1352 WHEN major = 16 THEN 1336 ELSE 1312 END
                     + 16 * assert::int) AS e (used);

SELECT * FROM memctx_demo_allocators() WHERE allocator = 'AllocSet';
SELECT allocator, allocations, requested_bytes,
       chunk_bytes = CASE WHEN allocator = 'Slab' THEN 255 * 256
                          WHEN assert AND major >= 16 THEN 33784 ELSE 33536 END AS chunk_bytes
FROM memctx_demo_allocators(), build WHERE allocator IN ('Slab', 'Generation');
SELECT count(*) FILTER (WHERE (chunk_bytes, total_bytes) = (CASE WHEN assert THEN 33784 ELSE 33536 END, 65424))
       = (major >= 17)::int AS bump
FROM build LEFT JOIN memctx_demo_allocators() ON allocator = 'Bump' GROUP BY major;
SELECT memctx_lab_create('sizes') AS id \gset
SELECT count(*) FROM generate_series(1, 255) AS size, memctx_lab_alloc(:id, size);
SELECT sum(live_bytes) FROM memctx_chunk_sizes(context_id => :id);

SELECT stage, live_bytes, total_bytes / live_bytes >= 20 AS mostly_waste,
       total_bytes < 4 * live_bytes AS tight
FROM memctx_demo_compaction();
SELECT context, stage, live_bytes, total_nblocks = 1 AS one_block, free_chunks > 900 AS many_free
FROM memctx_demo_arena();

-- They leave nothing behind, even after an error.
SELECT name FROM memctx_contexts() WHERE parent_id = id_of('memctx_lab');
SELECT count(*) FROM memctx_contexts() WHERE name = 'memctx_lab';
