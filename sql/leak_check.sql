\pset format unaligned
SET client_min_messages = warning;

CREATE TABLE parent (id int PRIMARY KEY, label text, doc jsonb);
CREATE TABLE child (id serial, parent int REFERENCES parent DEFERRABLE, amount numeric CHECK (amount > 0));
CREATE TABLE parted (k int) PARTITION BY HASH (k);
CREATE TABLE parted_0 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE parted_1 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CREATE TEMP TABLE scratch (n int);
INSERT INTO parent SELECT n, 'label ' || n, jsonb_build_object('n', n) FROM generate_series(1, 20) AS n;
INSERT INTO child (parent, amount) SELECT 1 + n % 10, n FROM generate_series(1, 40) AS n;
CREATE FUNCTION total(p int) RETURNS numeric LANGUAGE plpgsql AS $$
DECLARE r record; sum numeric := 0;
BEGIN
    FOR r IN SELECT amount FROM child WHERE parent = p LOOP sum := sum + r.amount; END LOOP;
    RETURN sum / (p - 3);
EXCEPTION WHEN division_by_zero THEN RETURN 0;
END $$;
CREATE FUNCTION label_of(p int) RETURNS text LANGUAGE sql AS 'SELECT label FROM parent WHERE id = p';
CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
CREATE TRIGGER keep BEFORE UPDATE ON child FOR EACH ROW EXECUTE FUNCTION keep();
CREATE TRIGGER after AFTER INSERT ON child REFERENCING NEW TABLE AS added EXECUTE FUNCTION keep();
PREPARE lookup (int) AS SELECT * FROM parent WHERE id = $1;

CREATE TABLE ordinary AS SELECT unnest(ARRAY[
    'SELECT 1',
    'SELECT * FROM parent JOIN child ON parent = parent.id ORDER BY amount',
    'SELECT * FROM parent FULL JOIN child USING (id)',
    'SELECT parent, sum(amount), array_agg(id) FROM child GROUP BY ROLLUP (1)',
    'SELECT rank() OVER (PARTITION BY parent ORDER BY amount) FROM child',
    'SELECT id FROM parent EXCEPT SELECT parent FROM child',
    'SELECT * FROM parent WHERE id NOT IN (SELECT parent FROM child)',
    'WITH RECURSIVE t AS (SELECT 1 AS n UNION SELECT n + 1 FROM t WHERE n < 9) TABLE t',
    'SELECT jsonb_agg(p), jsonb_path_query_array(jsonb_agg(doc), ''$[*].n'') FROM parent AS p',
    'SELECT regexp_replace(label, ''l.b'', ''x'') FROM parent',
    'SELECT to_tsvector(''english'', label) @@ ''label'' FROM parent',
    'SELECT to_char(now() AT TIME ZONE ''UTC'', ''YYYY Mon''), random(), gen_random_uuid()',
    'SELECT repeat(''x'', (random() * 100000)::int)',
    'SELECT * FROM parent FOR UPDATE',
    'SELECT * FROM pg_tables',
    'SELECT * FROM pg_stat_activity',
    'SELECT * FROM pg_settings WHERE name = ''work_mem''',
    'SELECT pg_advisory_xact_lock(1)',
    'SELECT nextval(''child_id_seq'')',
    'SELECT total(id) FROM parent WHERE id < 5',
    'SELECT label_of(2)',
    'EXECUTE lookup(1)',
    'EXPLAIN ANALYZE TABLE parent',
    'INSERT INTO child (parent, amount) VALUES (1, 1) RETURNING *',
    'INSERT INTO parent VALUES (1, ''x'') ON CONFLICT (id) DO UPDATE SET label = excluded.label',
    'INSERT INTO parted SELECT generate_series(1, 10)',
    'INSERT INTO scratch VALUES (1)',
    'UPDATE child SET amount = amount + 1 WHERE id = 1',
    'DELETE FROM parent WHERE id = 20',
    'WITH gone AS (DELETE FROM child WHERE id = 2 RETURNING id) INSERT INTO parted TABLE gone',
    'INSERT INTO parted VALUES (1); UPDATE parted SET k = k + 1',
    'DO $$ DECLARE a int[]; BEGIN FOR i IN 1..20 LOOP a := a || i; END LOOP; END $$',
    'DO $$ BEGIN EXECUTE ''SELECT 1 / 0''; EXCEPTION WHEN OTHERS THEN NULL; END $$',
    'DECLARE c CURSOR FOR TABLE parent',
    'SET LOCAL work_mem = ''8MB''',
    'NOTIFY channel, ''payload''',
    'LOCK parent'
]) AS statement;

SELECT md5(string_agg(c::text, '' ORDER BY id)) AS data FROM child AS c \gset
SELECT statement, leak.* FROM ordinary, memctx_leak_check(statement) AS leak;
SELECT count(*) AS statements FROM ordinary;
SELECT md5(string_agg(c::text, '' ORDER BY id)) = :'data' AS unchanged, (SELECT count(*) FROM parted) AS parted
FROM child AS c;

-- The lab is not rolled back, so this leaks 16 bytes and a header each time.
SELECT memctx_lab_create('leaky') AS id \gset
SELECT path, bytes_per_run - value AS bytes
FROM memctx_leak_check(format('SELECT memctx_lab_alloc(%s, 16)', :id)) AS leak, memctx_limits() AS l
WHERE leak.name = 'leaky' AND l.name = 'ALLOC_CHUNKHDRSZ';
SELECT name, bytes_per_run > 200 AS plausible
FROM memctx_leak_check($$SELECT memctx_lab_create('lost')$$, 4) WHERE name = 'lost';

SELECT error_of(format('SELECT memctx_leak_check(%s)', arguments))
FROM unnest(ARRAY['''SELECT 1 / 0''', '''COMMIT''', '''COPY parent TO STDOUT''', 'NULL',
                  '''SELECT 1'', 3', '''SELECT 1'', 1000001']) AS arguments;

-- It runs as the caller.
CREATE ROLE regress_memctx_checker IN ROLE pg_read_all_stats;
SET ROLE regress_memctx_checker;
SELECT error_of($$SELECT memctx_leak_check('TABLE parent')$$);
RESET ROLE;
DROP ROLE regress_memctx_checker;
