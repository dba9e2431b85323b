/* memctx_inspect--1.0.sql */

\echo Use "CREATE EXTENSION memctx_inspect" to load this file. \quit

-- Whatever may read the caller's own backend is PARALLEL RESTRICTED, since a
-- parallel worker would see its own contexts instead.  Sizes are in bytes.

--
-- Read
--

CREATE FUNCTION memctx_columns_support(internal)
RETURNS internal
AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION memctx_columns_support(internal) IS
    'planner support: skip the columns that a query does not read';

CREATE FUNCTION memctx_contexts(pid integer DEFAULT pg_backend_pid())
RETURNS TABLE (id bigint, parent_id bigint, level integer, name text,
    ident text, type text, total_bytes bigint, total_nblocks bigint,
    free_bytes bigint, free_chunks bigint, used_bytes bigint,
    subtree_bytes bigint)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED
SUPPORT memctx_columns_support;
COMMENT ON FUNCTION memctx_contexts(integer) IS
    'a process''s memory contexts, parents first';

CREATE FUNCTION memctx_summary(pid integer DEFAULT pg_backend_pid())
RETURNS TABLE (path text[], name text, contexts bigint, total_bytes bigint,
    free_bytes bigint, used_bytes bigint)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED ROWS 100;
COMMENT ON FUNCTION memctx_summary(integer) IS
    'a process''s contexts added up by path of names, largest first';

CREATE FUNCTION memctx_freelists(
    pid integer DEFAULT pg_backend_pid(),
    context_id bigint DEFAULT NULL)
RETURNS TABLE (context_id bigint, freelist integer, chunk_size bigint,
    chunks bigint, bytes bigint)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL RESTRICTED
SUPPORT memctx_columns_support;
COMMENT ON FUNCTION memctx_freelists(integer, bigint) IS
    'the freelists that are not empty; bytes includes chunk headers';

CREATE FUNCTION memctx_blocks(
    pid integer DEFAULT pg_backend_pid(),
    context_id bigint DEFAULT NULL)
RETURNS TABLE (context_id bigint, block integer, kind text,
    total_bytes bigint, free_bytes bigint, used_bytes bigint, chunks bigint,
    free_chunks bigint)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL RESTRICTED
SUPPORT memctx_columns_support;
COMMENT ON FUNCTION memctx_blocks(integer, bigint) IS
    'the blocks of one context, or of all';

CREATE FUNCTION memctx_chunks(
    pid integer DEFAULT pg_backend_pid(),
    context_id bigint DEFAULT NULL)
RETURNS TABLE (context_id bigint, block integer, block_offset bigint,
    chunk_size bigint, space bigint, requested bigint, is_free boolean)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL RESTRICTED ROWS 10000
SUPPORT memctx_columns_support;
COMMENT ON FUNCTION memctx_chunks(integer, bigint) IS
    'the chunks of one context, or of all; space is in bytes, with the header';

CREATE FUNCTION memctx_chunk_sizes(
    pid integer DEFAULT pg_backend_pid(),
    context_id bigint DEFAULT NULL)
RETURNS TABLE (context_id bigint, chunk_size bigint, live_chunks bigint,
    free_chunks bigint, live_bytes bigint, chunks bigint)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL RESTRICTED
SUPPORT memctx_columns_support;
COMMENT ON FUNCTION memctx_chunk_sizes(integer, bigint) IS
    'how many chunks of each size in bytes fill a context';

CREATE FUNCTION memctx_parameters(
    pid integer DEFAULT pg_backend_pid(),
    context_id bigint DEFAULT NULL)
RETURNS TABLE (context_id bigint, init_block_size bigint,
    max_block_size bigint, next_block_size bigint, chunk_limit bigint,
    is_empty boolean, allow_in_critical_section boolean, reset_callbacks bigint)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL RESTRICTED
SUPPORT memctx_columns_support;
COMMENT ON FUNCTION memctx_parameters(integer, bigint) IS
    'a context''s block sizes in bytes, and its flags';

CREATE FUNCTION memctx_check(pid integer DEFAULT pg_backend_pid())
RETURNS TABLE (context_id bigint, problem text)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED ROWS 1;
COMMENT ON FUNCTION memctx_check(integer) IS
    'damage in a process''s contexts; no rows if there is none';

CREATE FUNCTION memctx_block_map(
    pid integer DEFAULT pg_backend_pid(),
    context_id bigint DEFAULT NULL)
RETURNS SETOF text
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL RESTRICTED ROWS 20;
COMMENT ON FUNCTION memctx_block_map(integer, bigint) IS
    'a picture of one context''s blocks: live, free and untouched space';

CREATE FUNCTION memctx_limits()
RETURNS TABLE (name text, value bigint, description text)
AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE ROWS 20;
COMMENT ON FUNCTION memctx_limits() IS
    'this build''s allocator constants; sizes are in bytes';

CREATE FUNCTION memctx_malloc_stats()
RETURNS TABLE (held_bytes bigint, in_use_bytes bigint, free_bytes bigint,
    mapped_bytes bigint)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED ROWS 1;
COMMENT ON FUNCTION memctx_malloc_stats() IS
    'what malloc holds in the caller''s backend';

CREATE FUNCTION memctx_process(pid integer DEFAULT pg_backend_pid())
RETURNS TABLE (contexts bigint, total_bytes bigint, used_bytes bigint,
    private_bytes bigint, outside_bytes bigint, largest text, problem text)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED ROWS 1;
COMMENT ON FUNCTION memctx_process(integer) IS
    'one process''s totals, as in memctx_processes';

CREATE VIEW memctx_processes AS
SELECT a.pid, a.backend_type, a.datname, a.usename, a.state, p.*
FROM pg_catalog.pg_stat_activity AS a, LATERAL memctx_process(a.pid) AS p;
COMMENT ON VIEW memctx_processes IS
    'the memory of each server process in bytes, in contexts and outside them';

--
-- Explain.  A text argument holds a saved snapshot, or a pid.
--

CREATE FUNCTION memctx_snapshot(pid integer DEFAULT pg_backend_pid())
RETURNS jsonb
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION memctx_snapshot(integer) IS
    'a process''s memory as one value, to keep and to make reports from';

CREATE FUNCTION memctx_diagnose(pid integer DEFAULT pg_backend_pid())
RETURNS TABLE (rank integer, name text, bytes bigint, finding text,
    advice text)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED ROWS 2;
COMMENT ON FUNCTION memctx_diagnose(integer) IS
    'what holds a process''s memory, and what to do about it';

CREATE FUNCTION memctx_diagnose(snapshot jsonb)
RETURNS TABLE (rank integer, name text, bytes bigint, finding text,
    advice text)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED ROWS 2;
COMMENT ON FUNCTION memctx_diagnose(jsonb) IS
    'what holds a snapshot''s memory, and what to do about it';

CREATE FUNCTION memctx_diagnose(snapshot text)
RETURNS TABLE (rank integer, name text, bytes bigint, finding text,
    advice text)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED ROWS 2;
COMMENT ON FUNCTION memctx_diagnose(text) IS
    'what holds a saved snapshot''s memory, and what to do about it';

CREATE FUNCTION memctx_tree(
    pid integer DEFAULT pg_backend_pid(),
    max_lines integer DEFAULT 20)
RETURNS SETOF text
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED ROWS 20;
COMMENT ON FUNCTION memctx_tree(integer, integer) IS
    'a process''s contexts as an indented tree';

CREATE FUNCTION memctx_tree(snapshot jsonb, max_lines integer DEFAULT 20)
RETURNS SETOF text
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED ROWS 20;
COMMENT ON FUNCTION memctx_tree(jsonb, integer) IS
    'a snapshot''s contexts as an indented tree';

CREATE FUNCTION memctx_tree(snapshot text, max_lines integer DEFAULT 20)
RETURNS SETOF text
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED ROWS 20;
COMMENT ON FUNCTION memctx_tree(text, integer) IS
    'a saved snapshot''s contexts as an indented tree';

CREATE FUNCTION memctx_flamegraph(pid integer DEFAULT pg_backend_pid())
RETURNS text
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION memctx_flamegraph(integer) IS
    'a process''s contexts as an SVG picture';

CREATE FUNCTION memctx_flamegraph(snapshot jsonb)
RETURNS text
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION memctx_flamegraph(jsonb) IS
    'a snapshot''s contexts as an SVG picture';

CREATE FUNCTION memctx_flamegraph(snapshot text)
RETURNS text
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION memctx_flamegraph(text) IS
    'a saved snapshot''s contexts as an SVG picture';

CREATE FUNCTION memctx_folded(pid integer DEFAULT pg_backend_pid())
RETURNS SETOF text
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED ROWS 100;
COMMENT ON FUNCTION memctx_folded(integer) IS
    'a process''s contexts as folded stacks, in bytes';

CREATE FUNCTION memctx_folded(snapshot jsonb)
RETURNS SETOF text
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED ROWS 100;
COMMENT ON FUNCTION memctx_folded(jsonb) IS
    'a snapshot''s contexts as folded stacks, in bytes';

CREATE FUNCTION memctx_folded(snapshot text)
RETURNS SETOF text
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED ROWS 100;
COMMENT ON FUNCTION memctx_folded(text) IS
    'a saved snapshot''s contexts as folded stacks, in bytes';

CREATE FUNCTION memctx_diff(before jsonb, after jsonb)
RETURNS TABLE (path text[], name text, contexts_delta bigint,
    total_bytes_delta bigint, used_bytes_delta bigint)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED ROWS 100;
COMMENT ON FUNCTION memctx_diff(jsonb, jsonb) IS
    'what changed between two snapshots, largest change first';

CREATE FUNCTION memctx_diff(before text, after text)
RETURNS TABLE (path text[], name text, contexts_delta bigint,
    total_bytes_delta bigint, used_bytes_delta bigint)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED ROWS 100;
COMMENT ON FUNCTION memctx_diff(text, text) IS
    'what changed between two saved snapshots, largest change first';

CREATE FUNCTION memctx_watch(
    pid integer DEFAULT pg_backend_pid(),
    duration interval DEFAULT '10 seconds',
    every interval DEFAULT '1 second')
RETURNS TABLE (path text[], name text, first_bytes bigint, last_bytes bigint,
    peak_bytes bigint, bytes_per_second bigint, used_bytes_per_second bigint)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED ROWS 100;
COMMENT ON FUNCTION memctx_watch(integer, interval, interval) IS
    'what grows in a process while we watch, most growth first';

CREATE FUNCTION memctx_leak_check(statement text, runs integer DEFAULT 100)
RETURNS TABLE (path text[], name text, bytes_per_run bigint)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE ROWS 1;
COMMENT ON FUNCTION memctx_leak_check(text, integer) IS
    'what keeps growing when a statement is run and rolled back again and again';

--
-- Record
--

CREATE FUNCTION memctx_history_records()
RETURNS SETOF jsonb
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION memctx_history_records() IS
    'the recorder''s files, which memctx_history takes apart';

CREATE VIEW memctx_history AS
SELECT r.taken_at AS recorded_at, r.pid, r.backend_type, r.datname, r.usename,
       r.query, r.total_bytes, r.private_bytes, r.snapshot, r.problem
FROM memctx_history_records() AS file,
     LATERAL pg_catalog.jsonb_to_record(file) AS r (
         taken_at timestamptz, pid integer, backend_type text, datname name,
         usename name, query text, total_bytes bigint, private_bytes bigint,
         snapshot jsonb, problem text);
COMMENT ON VIEW memctx_history IS
    'processes that passed memctx_inspect.record_threshold, oldest record first';

CREATE FUNCTION memctx_history_reset()
RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION memctx_history_reset() IS
    'remove all of the recorder''s records';

--
-- Experiment
--

CREATE FUNCTION memctx_lab_create(
    name text,
    type text DEFAULT 'AllocSet',
    parent_id bigint DEFAULT NULL,
    min_context_size bigint DEFAULT 0,
    init_block_size bigint DEFAULT 8192,
    max_block_size bigint DEFAULT 8388608,
    chunk_size bigint DEFAULT NULL)
RETURNS bigint
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION memctx_lab_create(text, text, bigint, bigint, bigint, bigint, bigint) IS
    'make a context in the lab and return its id; sizes are in bytes';

CREATE FUNCTION memctx_lab_alloc(
    context_id bigint,
    size bigint,
    count bigint DEFAULT 1)
RETURNS SETOF bigint
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE ROWS 100;
COMMENT ON FUNCTION memctx_lab_alloc(bigint, bigint, bigint) IS
    'palloc so many bytes, count times, and return a handle for each chunk';

CREATE FUNCTION memctx_lab_realloc(chunk bigint, size bigint)
RETURNS bigint
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION memctx_lab_realloc(bigint, bigint) IS
    'repalloc a chunk to so many bytes; returns its handle, which stays the same';

CREATE FUNCTION memctx_lab_free(chunk bigint)
RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION memctx_lab_free(bigint) IS
    'pfree a chunk';

CREATE FUNCTION memctx_lab_chunk(
    chunk bigint,
    OUT context_id bigint,
    OUT space bigint)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION memctx_lab_chunk(bigint) IS
    'a chunk''s context and its bytes with the header, as the server reports them';

CREATE FUNCTION memctx_lab_reset(context_id bigint)
RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION memctx_lab_reset(bigint) IS
    'MemoryContextReset: free all chunks, and delete all descendants';

CREATE FUNCTION memctx_lab_reset_only(context_id bigint)
RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION memctx_lab_reset_only(bigint) IS
    'MemoryContextResetOnly: free all chunks, and leave the descendants alone';

CREATE FUNCTION memctx_lab_reset_children(context_id bigint)
RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION memctx_lab_reset_children(bigint) IS
    'MemoryContextResetChildren: free the chunks of all descendants';

CREATE FUNCTION memctx_lab_delete(context_id bigint)
RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION memctx_lab_delete(bigint) IS
    'MemoryContextDelete: delete the context and all descendants';

CREATE FUNCTION memctx_lab_delete_children(context_id bigint)
RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION memctx_lab_delete_children(bigint) IS
    'MemoryContextDeleteChildren: delete all descendants';

CREATE FUNCTION memctx_lab_set_parent(context_id bigint, parent_id bigint)
RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION memctx_lab_set_parent(bigint, bigint) IS
    'MemoryContextSetParent: move a context and its descendants';

CREATE FUNCTION memctx_lab_add_callback(context_id bigint, label text)
RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION memctx_lab_add_callback(bigint, text) IS
    'raise a NOTICE when the context is next reset or deleted';

CREATE FUNCTION memctx_demo_chunk_space(sizes bigint[] DEFAULT '{128,224}')
RETURNS TABLE (requested bigint, chunk_size bigint, header_size bigint,
    space bigint)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE ROWS 2;
COMMENT ON FUNCTION memctx_demo_chunk_space(bigint[]) IS
    'the bytes that requests of given sizes take in an AllocSet';

CREATE FUNCTION memctx_demo_parent_switch()
RETURNS TABLE (step text, parent text, "position" integer, name text)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE ROWS 8;
COMMENT ON FUNCTION memctx_demo_parent_switch() IS
    'two parents before and after MemoryContextSetParent';

CREATE FUNCTION memctx_demo_critical_section()
RETURNS TABLE (allowed boolean, outcome text, message text)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE ROWS 2;
COMMENT ON FUNCTION memctx_demo_critical_section() IS
    'palloc inside a critical section, in a forked copy of the backend';

CREATE FUNCTION memctx_demo_freelist()
RETURNS TABLE (step integer, requested bigint, chunk_limit bigint,
    total_bytes bigint, total_nblocks bigint, free_bytes bigint,
    free_chunks bigint, used_bytes bigint, freelists bigint[])
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE ROWS 11;
COMMENT ON FUNCTION memctx_demo_freelist() IS
    'how the end of a full block is cut into free chunks';

CREATE FUNCTION memctx_demo_lifecycle()
RETURNS TABLE (operation text, name text, survives boolean, is_empty boolean,
    total_nblocks bigint, first_callback integer, second_callback integer)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE ROWS 15;
COMMENT ON FUNCTION memctx_demo_lifecycle() IS
    'what each way of resetting or deleting does to a small tree';

CREATE FUNCTION memctx_demo_ownership()
RETURNS TABLE (owner text, owned_by_other boolean, parent text, stats text)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE ROWS 1;
COMMENT ON FUNCTION memctx_demo_ownership() IS
    'which context owns the result of makeStringInfo()';

CREATE FUNCTION memctx_demo_allocators(sizes bigint[] DEFAULT NULL)
RETURNS TABLE (allocator text, allocations bigint, requested_bytes bigint,
    chunk_bytes bigint, total_bytes bigint, total_nblocks bigint)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE ROWS 4;
COMMENT ON FUNCTION memctx_demo_allocators(bigint[]) IS
    'the same requests, by default 1 to 255 bytes, in each allocator';

CREATE FUNCTION memctx_demo_compaction()
RETURNS TABLE (stage text, live_bytes bigint, total_bytes bigint,
    total_nblocks bigint, free_chunks bigint)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE ROWS 5;
COMMENT ON FUNCTION memctx_demo_compaction() IS
    'a fragmented context, and how copying its live rows gives memory back';

CREATE FUNCTION memctx_demo_arena()
RETURNS TABLE (context text, stage text, live_bytes bigint,
    total_bytes bigint, total_nblocks bigint, free_chunks bigint)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE ROWS 8;
COMMENT ON FUNCTION memctx_demo_arena() IS
    'an AllocSet inside one large block, beside a default one';

--
-- Privileges
--

-- An ident can hold another user's query, so PUBLIC gets nothing.  What changes
-- something is left to superusers; the rest only reads.
DO $$
DECLARE
    f record;
BEGIN
    FOR f IN
        SELECT p.oid::regprocedure::text AS signature, p.proname
        FROM pg_catalog.pg_extension AS e
        JOIN pg_catalog.pg_depend AS d
            ON (d.refclassid, d.refobjid, d.deptype) = (e.tableoid, e.oid, 'e')
        JOIN pg_catalog.pg_proc AS p ON (p.tableoid, p.oid) = (d.classid, d.objid)
        WHERE e.extname = 'memctx_inspect'
    LOOP
        EXECUTE 'REVOKE ALL ON FUNCTION ' || f.signature || ' FROM PUBLIC';
        IF f.proname !~ '^memctx_(lab_|demo_|history_reset)'::text THEN
            EXECUTE 'GRANT EXECUTE ON FUNCTION ' || f.signature || ' TO pg_read_all_stats';
        END IF;
    END LOOP;
END
$$;

GRANT SELECT ON memctx_processes, memctx_history TO pg_read_all_stats;
