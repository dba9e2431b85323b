-- Random operations on all allocators, compared with a model and the server.
\pset format unaligned

CREATE TEMP TABLE made (n serial, id bigint, parent bigint, type text, chunk_size int);
CREATE TEMP TABLE held (handle bigint PRIMARY KEY, context bigint, size int);

CREATE FUNCTION pg_temp.below(top bigint) RETURNS SETOF bigint LANGUAGE sql AS $$
WITH RECURSIVE b AS (SELECT id FROM made WHERE parent = top
                     UNION ALL SELECT m.id FROM made AS m JOIN b ON m.parent = b.id)
TABLE b $$;

-- Spread evenly over the orders of magnitude up to a bound.
CREATE FUNCTION pg_temp.pick(bound float8) RETURNS int LANGUAGE sql AS
$$ SELECT floor((bound + 1) ^ random())::int - 1 $$;

CREATE FUNCTION pg_temp.create_one(parent bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    kind text := (SELECT type FROM types ORDER BY random() LIMIT 1);
    chunk int := CASE kind WHEN 'Slab' THEN 1 + pg_temp.pick(900) END;
    init int := 1024 + 8 * pg_temp.pick(8000) + 8 * (coalesce(chunk, 0) / 4);
    most int := init + 8 * pg_temp.pick(100000);
BEGIN
    INSERT INTO made (id, parent, type, chunk_size)
    VALUES (memctx_lab_create('random ' || nextval('made_n_seq'), kind, parent,
                              CASE WHEN random() < 0.3 THEN least(1024 + 8 * pg_temp.pick(8000), most) ELSE 0 END,
                              init, most, chunk), parent, kind, chunk);
END $$;

CREATE FUNCTION pg_temp.reshape(c made, dice float8) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    operation text := ('{reset,reset_only,reset_children,delete,delete_children}'::text[])[1 + floor(dice * 5)];
    below bigint[] := ARRAY(SELECT pg_temp.below(c.id));
BEGIN
    EXECUTE format('SELECT memctx_lab_%s($1)', operation) USING c.id;
    DELETE FROM held WHERE context = c.id AND operation !~ 'children'
                        OR context = ANY (below) AND operation <> 'reset_only';
    DELETE FROM made WHERE id = c.id AND operation = 'delete'
                        OR id = ANY (below) AND operation !~ '^reset_';
END $$;

CREATE FUNCTION pg_temp.step() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    dice float8 := random();
    c made := (SELECT m FROM made AS m ORDER BY random() LIMIT 1);
    bytes int := coalesce(c.chunk_size, pg_temp.pick(100000));
    other bigint;
BEGIN
    IF c.id IS NULL OR dice < 0.04 THEN
        PERFORM pg_temp.create_one(CASE WHEN random() < 0.5 THEN c.id END);
    ELSIF dice < 0.08 THEN
        PERFORM pg_temp.reshape(c, random());
    ELSIF dice < 0.10 THEN
        SELECT id INTO other FROM made
        WHERE id <> c.id AND id NOT IN (SELECT pg_temp.below(c.id)) ORDER BY random() LIMIT 1;
        IF FOUND THEN
            PERFORM memctx_lab_set_parent(c.id, other);
            UPDATE made SET parent = other WHERE id = c.id;
        END IF;
    ELSIF dice < 0.55 OR c.type = 'Bump' THEN
        INSERT INTO held SELECT h, c.id, bytes
        FROM memctx_lab_alloc(c.id, bytes, 1 + pg_temp.pick(least(100, 200000 / (bytes + 1)))) AS h;
    ELSIF dice < 0.70 THEN
        UPDATE held SET size = bytes + 0 * memctx_lab_realloc(handle, bytes)
        WHERE handle = (SELECT handle FROM held WHERE context = c.id ORDER BY random() LIMIT 1);
    ELSE
        dice := random();
        WITH gone AS (DELETE FROM held WHERE context = c.id AND random() < 1.2 * dice RETURNING handle)
        SELECT count(memctx_lab_free(handle)) INTO other FROM gone;
    END IF;
END $$;

CREATE FUNCTION pg_temp.violations() RETURNS SETOF text LANGUAGE sql AS $$
SELECT 'figures' FROM against_server('^random')
WHERE differing > 0 OR contexts <> (SELECT count(*) FROM made)
UNION ALL SELECT 'sums of ' || not_adding_up('^random')
UNION ALL SELECT problem FROM memctx_check()
UNION ALL SELECT 'parent of ' || name FROM made JOIN memctx_contexts() USING (id)
WHERE parent_id <> coalesce(parent, (SELECT id_of('memctx_lab')))
UNION ALL SELECT 'number of live chunks in a ' || type FROM made, build
WHERE (type <> 'Bump' OR assert)
  AND (SELECT count(*) FROM held WHERE context = id) <>
      (SELECT coalesce(sum(chunks - free_chunks), 0) FROM memctx_blocks(context_id => id))
UNION ALL SELECT 'live chunks in a ' || type FROM made, build
WHERE type <> 'Bump' AND (type <> 'Generation' OR major < 16 OR assert)
  AND ARRAY(SELECT space FROM held, memctx_lab_chunk(handle) WHERE context = id ORDER BY 1) <>
      ARRAY(SELECT space FROM memctx_chunks(context_id => id) WHERE NOT is_free ORDER BY 1)
UNION ALL SELECT 'requested sizes in a ' || type FROM made, build
WHERE assert AND coalesce(chunk_size, 8) >= 8
  AND ARRAY(SELECT size::bigint FROM held WHERE context = id ORDER BY 1) <>
      ARRAY(SELECT requested FROM memctx_chunks(context_id => id) WHERE NOT is_free ORDER BY 1)
$$;

SET jit = off;
SELECT setseed(0.25);
CREATE TEMP TABLE rounds (contexts bigint, chunks bigint, violations text[]);
DO $$
BEGIN
    FOR round IN 1..80 LOOP
        PERFORM pg_temp.step() FROM generate_series(1, 100);
        INSERT INTO rounds SELECT (SELECT count(*) FROM made), (SELECT count(*) FROM held),
                                  ARRAY(SELECT pg_temp.violations());
        COMMIT;
    END LOOP;
END $$;
SELECT count(*) AS rounds, max(contexts) > 10 AND max(chunks) > 1000 AS substantial FROM rounds;
SELECT DISTINCT unnest(violations) FROM rounds;
