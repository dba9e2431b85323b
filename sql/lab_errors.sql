\pset format unaligned

SELECT memctx_lab_create('set') AS set \gset
SELECT memctx_lab_create('child', parent_id => :set) AS child \gset
SELECT memctx_lab_create('slab', 'Slab', chunk_size => 40) AS slab \gset
SELECT memctx_lab_alloc(:slab, 40) AS in_slab \gset
SELECT memctx_lab_alloc(:set, 10) AS live \gset
SELECT memctx_lab_alloc(:set, 10) AS freed \gset
SELECT memctx_lab_free(:freed);
SELECT memctx_lab_alloc(:child, 10) AS was_reset \gset
SELECT memctx_lab_reset(:child);

-- The newcomer has the same name, and most likely the same address.
SELECT memctx_lab_create('gone') AS gone \gset
SELECT memctx_lab_alloc(:gone, 10) AS in_gone \gset
SELECT memctx_lab_delete(:gone), memctx_lab_alloc(memctx_lab_create('gone'), 10) > 0 AS reborn;

\set lab 'SELECT id, parent_id, total_bytes, free_bytes FROM memctx_contexts() WHERE name ~ ''^(set|child|slab|gone|x)$'''
CREATE TEMP TABLE before AS :lab;

SELECT what, error_of('SELECT memctx_lab_' || call) FROM (VALUES
    ('double free', format('free(%s)', :freed)),
    ('resize freed', format('realloc(%s, 1)', :freed)),
    ('after reset', format('chunk(%s)', :was_reset)),
    ('after delete', format('free(%s)', :in_gone)),
    ('never a handle', 'free(0)'),
    ('least handle', 'free(-9223372036854775808)'),
    ('deleted context', format('alloc(%s, 1)', :gone)),
    ('outside', format('reset(%s)', id_of('CacheMemoryContext'))),
    ('outside parent', format('create(''x'', parent_id => %s)', id_of('TopMemoryContext'))),
    ('root', format('delete(%s)', id_of('memctx_lab'))),
    ('cycle', format('set_parent(%s, %s)', :set, :child)),
    ('own parent', format('set_parent(%s, %1$s)', :set)),
    ('negative size', format('alloc(%s, -1)', :set)),
    ('huge size', format('alloc(%s, 134217729)', :set)),
    ('huge resize', format('realloc(%s, 1073741823)', :live)),
    ('negative count', format('alloc(%s, 1, -1)', :set)),
    ('huge count', format('alloc(%s, 1, 9223372036854775807)', :set)),
    ('too much', format('alloc(%s, 100000000, 11)', :set)),
    ('slab size', format('alloc(%s, 41)', :slab)),
    ('slab resize', format('realloc(%s, 8)', :in_slab)),
    ('type', 'create(''x'', ''heap'')'),
    ('name', format('create(%L)', repeat('x', 256))),
    ('small block', 'create(''x'', init_block_size => 512)'),
    ('unaligned', 'create(''x'', ''generation'', init_block_size => 1025)'),
    ('init over max', 'create(''x'', max_block_size => 4096)'),
    ('min over max', 'create(''x'', min_context_size => 16777216)'),
    ('small min', 'create(''x'', min_context_size => 8)'),
    ('huge block', 'create(''x'', max_block_size => 1073741824)'),
    ('no chunk size', 'create(''x'', ''slab'')'),
    ('zero chunk size', 'create(''x'', ''slab'', chunk_size => 0)'),
    ('tiny slab block', 'create(''x'', ''slab'', init_block_size => 16, chunk_size => 8)'),
    ('stray chunk size', 'create(''x'', chunk_size => 8)')
) AS v (what, call);

SELECT error_of('SELECT memctx_lab_' || call) FROM unnest(ARRAY[
    'create(NULL)', 'create(''x'', NULL)', 'create(''x'', max_block_size => NULL)',
    'alloc(NULL, 1)', format('alloc(%s, NULL)', :set), format('alloc(%s, 1, NULL)', :set),
    'free(NULL)', 'chunk(NULL)', format('realloc(%s, NULL)', :live), 'delete(NULL)',
    format('set_parent(%s, NULL)', :set), format('add_callback(%s, NULL)', :set)]) AS call;

SELECT count(*) AS changed
FROM ((TABLE before EXCEPT :lab) UNION ALL (:lab EXCEPT TABLE before)) AS d;

-- Bump is missing before 17, and after that cannot do these.
SELECT error_of(format('SELECT memctx_lab_%s FROM memctx_lab_alloc(memctx_lab_create(''b'', ''bump''), 8) AS h', call))
       ~ CASE WHEN major < 17 THEN '^0A000 this server has no Bump allocator'
              ELSE '^0A000 cannot (free|resize|describe) chunk \w+ of a Bump context' END AS refused
FROM unnest(ARRAY['free(h)', 'realloc(h, 1)', 'chunk(h)']) AS call, build;

-- From 16, a Slab block with room for one chunk fails the server's assertion.
SELECT error_of($$SELECT memctx_lab_alloc(memctx_lab_create('one', 'slab', chunk_size => 5000), 5000, 3)$$)
       ~ CASE WHEN major < 16 THEN '^no error' ELSE '^22023 .* too small' END AS as_expected
FROM build;

-- Nesting has a limit, by creating and by moving, and the deepest tree can go.
DO $$
DECLARE parent bigint := memctx_lab_create('deep top', init_block_size => 1024);
BEGIN
    FOR n IN 2..999 LOOP
        parent := memctx_lab_create('deep', parent_id => parent, init_block_size => 1024);
    END LOOP;
    PERFORM memctx_lab_create('deepest', parent_id => parent);
END $$;
SELECT error_of($$SELECT memctx_lab_create('x', parent_id => id_of('deepest'))$$);
SELECT error_of($$SELECT memctx_lab_set_parent(id_of('deep top'), id_of('set'))$$);
SELECT memctx_lab_delete(id_of('deep top'));

-- Filled in any way, the lab stays under its limit, yet gets near it.
SET memctx_inspect.lab_limit = '20MB';
DO $$
DECLARE
    shape record;
    context bigint;
    held bigint;
BEGIN
    FOR shape IN SELECT * FROM types, unnest('{1,1100,5000,300000}'::int[]) AS size,
                               unnest('{8192,1048576}'::int[]) AS block
                 WHERE type <> 'Slab' OR 2 * size < block
    LOOP
        context := memctx_lab_create('full', shape.type, NULL, 0, shape.block, shape.block,
                                     CASE shape.type WHEN 'Slab' THEN shape.size END);
        BEGIN
            LOOP
                PERFORM count(*) FROM memctx_lab_alloc(context, shape.size, 1000000 / (shape.size + 40));
            END LOOP;
        EXCEPTION WHEN configuration_limit_exceeded THEN
            SELECT total_bytes INTO held FROM memctx_contexts() WHERE id = context;
        END;
        PERFORM memctx_lab_delete(context);
        IF held NOT BETWEEN 6e6 AND 20 * 1024 * 1024 THEN
            RAISE '% holds %', shape, held;
        END IF;
    END LOOP;
END $$;
