\pset format unaligned

SELECT memctx_lab_create('a', 'allocSET') AS a \gset
SELECT memctx_lab_create('b', 'GENERATION', :a) AS b \gset
SELECT memctx_lab_create('c', 'slab', :b, chunk_size => 3) AS c \gset
SELECT memctx_lab_create('d') AS d \gset
\set tree 'SELECT name, type, level FROM memctx_contexts() WHERE name ~ ''^[a-d]$'''
:tree;

-- Handles count up, and name chunks as the server sees them.
SELECT * FROM memctx_lab_alloc(:a, 100, 3);
SELECT memctx_lab_alloc(:a, 0);
SELECT count(*) FROM memctx_lab_alloc(:a, 8, 0);
SELECT context_id = :a AS owner, space - value AS size
FROM memctx_lab_chunk(2), memctx_limits() WHERE name = 'ALLOC_CHUNKHDRSZ';
SELECT memctx_lab_realloc(2, 500);
SELECT memctx_lab_free(3);
SELECT chunk_size, live_chunks, free_chunks FROM memctx_chunk_sizes(context_id => :a);
SELECT memctx_lab_realloc(h, 3) = h AS tiny_slab_chunk FROM memctx_lab_alloc(:c, 3) AS h;

-- All chunks are made, however few handles are fetched.
SELECT memctx_lab_alloc(:d, 16, 1000) > 0 AS one LIMIT 1;
SELECT sum(live_chunks) FROM memctx_chunk_sizes(context_id => :d);

SELECT memctx_lab_set_parent(:b, :d);
:tree;
SELECT memctx_lab_set_parent(:b, id_of('memctx_lab'));
:tree;
SELECT memctx_lab_set_parent(:b, :a);

SELECT memctx_lab_add_callback(:a, 'a, older'), memctx_lab_add_callback(:a, E'a, \x1b[2Jnewer'),
       memctx_lab_add_callback(:b, 'b'), memctx_lab_add_callback(:c, 'c');
SELECT memctx_lab_reset_only(:b);
SELECT memctx_lab_reset_children(:a);
:tree;
SELECT memctx_lab_delete_children(:b);
:tree;
SELECT memctx_lab_reset(:a);
SELECT memctx_lab_reset(:a);
:tree;

-- The lab is not transactional.
BEGIN;
SELECT memctx_lab_delete(:a);
ROLLBACK;
:tree;
