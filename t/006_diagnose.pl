#!/usr/bin/perl
# Real causes of growth, diagnosed from a second connection.

use strict;
use warnings FATAL => 'all';

use MemctxTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('diagnose', 'max_locks_per_transaction = 8000');
my $reader = Session->new($node);
my $rows = 'generate_series(1, 300000) AS n';

sub repeat
{
	my ($times, $body) = @_;

	return "DO \$do\$ BEGIN FOR n IN 1..$times LOOP $body; END LOOP; END \$do\$";
}

# A query is caught with a cursor, after its first row.
sub running
{
	return
	  "BEGIN; SET LOCAL work_mem = '200MB'; SET LOCAL enable_mergejoin = off; DECLARE c CURSOR FOR $_[0]; FETCH c";
}

# The workload, the name in the first finding, and what its advice must mention.
my %cases = (
	'prepared statements' => [
		repeat(
			3000, q{EXECUTE format('PREPARE s%s AS SELECT * FROM pg_class WHERE oid = %s', n, n)}
		),
		qr/^CachedPlan/,
		qr/DEALLOCATE/
	],
	'many functions' => [
		repeat(
			1200,
			q{EXECUTE format('CREATE FUNCTION f%s() RETURNS name LANGUAGE plpgsql AS %L; SELECT f%1$s()', n,
			'BEGIN RETURN (SELECT relname FROM pg_class WHERE oid = 1259); END'); COMMIT}
		),
		qr/^(CachedPlan|PL.pgSQL)/,
		qr/reconnect/
	],
	'many tables' => [
		repeat(
			1600,
			q{EXECUTE format('CREATE TABLE t%s AS TABLE pg_stat_activity; TABLE t%1$s', n); COMMIT}
		),
		qr/^CacheMemoryContext/,
		qr/reconnect/
	],
	'deferred foreign keys' => [
		'CREATE TABLE p (id int PRIMARY KEY); CREATE UNLOGGED TABLE c (id int REFERENCES p INITIALLY DEFERRED);'
		  . 'BEGIN; INSERT INTO c SELECT generate_series(1, 800000)',
		qr/^AfterTriggerEvents/,
		qr/smaller batches/
	],
	'savepoints' => [ 'BEGIN;' . 'SAVEPOINT s;' x 2000, qr/^CurTransactionContext/, qr/RELEASE/ ],
	'kept by malloc' => [
		"SELECT memctx_lab_create('burst') AS id \\gset\n"
		  . 'SELECT count(*) FROM memctx_lab_alloc(:id, 10000, 4000);'
		  . 'SELECT test_leak(60000) FROM generate_series(1, 20); SELECT memctx_lab_delete(:id)',
		qr/^$/,
		qr/Reconnect/
	],
	'one large aggregate' => [
		running("SELECT jsonb_array_length(jsonb_agg(n)) FROM $rows"),
		qr/^ExprContext/,
		qr/cannot spill/
	],
	'a sort' => [
		running("SELECT n FROM $rows ORDER BY md5(n::text)"),
		qr/^(TupleSort|Caller)/,
		qr/work_mem/
	],
	'a hash join' => [
		running(
			'SELECT * FROM (SELECT generate_series(1, 600000) AS n) AS a FULL JOIN (SELECT generate_series(1, 600000) AS n) AS b USING (n)'
		),
		qr/^HashBatchContext/,
		qr/hash_mem_multiplier/
	],
	'open cursors' => [
		'BEGIN;' . repeat(1000, q{EXECUTE format('DECLARE c%s CURSOR FOR TABLE pg_class', n)}),
		qr/^(ExecutorState|PortalContext|ExprContext)/,
		qr/CLOSE/
	],
	'held cursors' => [
		repeat(
			20,
			q{EXECUTE format('DECLARE c%s CURSOR WITH HOLD FOR SELECT generate_series(1, 40000)', n)}
		),
		qr/^(PortalHoldContext|tuplestore)/,
		qr/CLOSE/
	],
	'temporary tables' => [
		"SET temp_buffers = '100MB'; CREATE TEMP TABLE t AS SELECT n FROM $rows",
		qr/^LocalBufferContext/,
		qr/temp_buffers/
	],
	'notifications' => [
		"BEGIN; SELECT count(pg_notify('c', repeat('x', 200) || n)) FROM generate_series(1, 60000) AS n",
		qr/TransactionContext/,
		qr/NOTIFY/
	],
	'advisory locks' => [
		'SELECT count(pg_advisory_lock(n)) FROM generate_series(1, 150000) AS n',
		qr/^(LOCALLOCK|TopMemoryContext)/,
		qr/pg_advisory_unlock_all/
	],
	'a leak in an extension' => [
		"SELECT count(test_leak(100)) FROM $rows",
		qr/^TopMemoryContext/,
		qr/chunks of 128 bytes.*extension/
	],
);

local $TODO = $FOREIGN_MALLOC;
for my $name (sort keys %cases)
{
	my ($workload, $holder, $advice) = @{ $cases{$name} };
	my $target = Session->new($node);

	$target->query($workload);
	my ($first, $text) = split /\|/,
	  $reader->query(
		"SELECT name, finding || advice FROM memctx_diagnose(@{[ $target->pid ]}) WHERE rank = 1");
	like($first // 'no finding', $holder, "$name: holder");
	like($text // 'no finding', $advice, "$name: advice");
}

my $fresh = Session->new($node);
is($reader->query("SELECT count(*) FROM memctx_diagnose(@{[ $fresh->pid ]})"),
	0, 'a fresh backend is healthy');

done_testing();
