\pset format unaligned
SET client_min_messages = warning;

CREATE SCHEMA "Other schema";
CREATE SCHEMA hostile;
CREATE FUNCTION hostile.pg_backend_pid() RETURNS int LANGUAGE sql AS 'SELECT 1 / 0';
CREATE FUNCTION hostile.memctx_process(int) RETURNS int LANGUAGE sql AS 'SELECT 1 / 0';
CREATE FUNCTION hostile.trap(name, name) RETURNS bool LANGUAGE sql AS 'SELECT 1 / 0 = 0';
CREATE OPERATOR hostile.!~ (LEFTARG = name, RIGHTARG = name, FUNCTION = hostile.trap);
CREATE TABLE hostile.pg_stat_activity ();
CREATE TABLE hostile.pg_proc ();

ALTER EXTENSION memctx_inspect SET SCHEMA "Other schema";
SET search_path = hostile, pg_catalog;
SELECT name FROM "Other schema".memctx_contexts() WHERE level = 1;
SELECT count(name) FROM "Other schema".memctx_diagnose();
SELECT total_bytes > 0 AS ok FROM "Other schema".memctx_processes WHERE pid = pg_catalog.pg_backend_pid();

-- Created among hostile objects, it binds to none of them.
DROP EXTENSION memctx_inspect;
DROP FUNCTION hostile.memctx_process;
CREATE EXTENSION memctx_inspect SCHEMA hostile;
SELECT name FROM memctx_contexts() WHERE level = 1;
SELECT total_bytes > 0 AS ok FROM memctx_processes WHERE pid = pg_catalog.pg_backend_pid();
SELECT has_function_privilege('public', 'memctx_contexts(int)', 'EXECUTE') AS public;
