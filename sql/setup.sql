CREATE EXTENSION memctx_inspect;

-- Figures that differ between builds are looked up by this.
CREATE VIEW build AS
SELECT current_setting('server_version_num')::int / 10000 AS major,
       current_setting('debug_assertions')::bool AS assert;

CREATE VIEW types AS
SELECT type FROM unnest('{AllocSet,Slab,Generation,Bump}'::text[]) AS type, build
WHERE type <> 'Bump' OR major >= 17;

CREATE FUNCTION id_of(context_name text) RETURNS bigint LANGUAGE sql AS
$$ SELECT id FROM memctx_contexts() WHERE name = context_name $$;

-- Of the contexts whose names match, how many there are and how many differ
-- from the server's own view.
CREATE FUNCTION against_server(pattern text, OUT contexts bigint, OUT differing bigint)
LANGUAGE sql AS $$
WITH ours AS (
    SELECT name, ident, total_bytes, total_nblocks, free_bytes, free_chunks, used_bytes
    FROM memctx_contexts() WHERE name ~ pattern
), theirs AS (
    SELECT name, ident, total_bytes, total_nblocks, free_bytes, free_chunks, used_bytes
    FROM pg_backend_memory_contexts WHERE name ~ pattern
)
SELECT (SELECT count(*) FROM ours),
       (SELECT count(*) FROM ((TABLE ours EXCEPT ALL TABLE theirs)
                              UNION ALL (TABLE theirs EXCEPT ALL TABLE ours)) AS d)
$$;

-- Those of them whose blocks, chunks, sizes or freelists do not add up.
CREATE FUNCTION not_adding_up(pattern text) RETURNS SETOF text LANGUAGE sql AS $$
SELECT c.name
FROM memctx_contexts() AS c, build,
     LATERAL (SELECT count(*) FILTER (WHERE kind <> 'parked') AS blocks,
                     coalesce(sum(total_bytes), 0) AS total,
                     coalesce(sum(free_bytes), 0) AS free,
                     coalesce(sum(free_chunks), 0) AS free_chunks,
                     coalesce(sum(chunks), 0) AS chunks
              FROM memctx_blocks(context_id => c.id)) AS b,
     LATERAL (SELECT count(*) AS chunks,
                     coalesce(sum(space) FILTER (WHERE is_free), 0) AS free
              FROM memctx_chunks(context_id => c.id)) AS k,
     LATERAL (SELECT coalesce(sum(chunks), 0) AS chunks
              FROM memctx_chunk_sizes(context_id => c.id)) AS s,
     LATERAL (SELECT coalesce(sum(chunks), 0) AS chunks, coalesce(sum(bytes), 0) AS bytes
              FROM memctx_freelists(context_id => c.id)) AS f
WHERE c.name ~ pattern AND (
    (b.blocks, b.free, b.free_chunks) = (c.total_nblocks, c.free_bytes, c.free_chunks)
    AND k.chunks = b.chunks AND s.chunks = b.chunks
    AND CASE WHEN c.type = 'Slab' THEN c.total_bytes - b.total >= 128
             WHEN c.type = 'Generation' AND major = 14 THEN c.total_bytes - b.total = 112
             ELSE c.total_bytes = b.total END
    AND CASE WHEN c.type = 'Generation' THEN f.chunks = 0
             ELSE (f.chunks, f.bytes) = (c.free_chunks, k.free) END) IS NOT TRUE
$$;

-- A statement's SQLSTATE and message, without the ids that vary.
CREATE FUNCTION error_of(statement text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE statement;
    RETURN 'no error';
EXCEPTION WHEN OTHERS THEN
    RETURN SQLSTATE || ' ' || regexp_replace(SQLERRM, '\d{12,}|(?<=process )\d+', 'N', 'g');
END $$;
