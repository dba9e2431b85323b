#!/usr/bin/perl
# Reading quiet processes of every kind, by both methods.

use strict;
use warnings FATAL => 'all';

use MemctxTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node(
	'primary', $PRELOAD,
	'autovacuum = on',
	'autovacuum_naptime = 1h',
	'memctx_inspect.record_threshold = 0',
	'work_mem = 64MB'
);
my $major = major_version($node);
my $reader = Session->new($node);
my $target = Session->new($node);
my $pid = $target->pid;
my @methods = qw(direct signal);

sub both_agree
{
	my ($name, $holder, $process) = @_;

	$process //= $pid;
	agrees_with_server($reader, $process, $_, $name) for @methods;
	return is(
		$reader->query("SELECT count(*) > 0 FROM memctx_contexts($process) WHERE name = '$holder'"),
		't', "$name has $holder"
	);
}

both_agree('idle', 'CacheMemoryContext');
$target->query(<<~'SQL');
	CREATE TABLE t AS SELECT n, md5(n::text) FROM generate_series(1, 100000) AS n;
	BEGIN;
	SET LOCAL enable_mergejoin = off;
	DECLARE c CURSOR FOR SELECT * FROM t AS a JOIN t AS b USING (n);
	FETCH c
	SQL
both_agree('idle in a transaction, with a cursor', 'HashBatchContext');
$target->query('COMMIT');

$target->pause_in(
	q{SELECT * FROM t ORDER BY md5 || CASE n WHEN 90000 THEN pg_sleep(600)::text END});
both_agree('in the middle of a sort', 'TupleSort sort');
$target->cancel;

$target->pause_in(
	'DO $$ DECLARE a text[] := ARRAY(SELECT md5 FROM t); BEGIN a[1] := 1; PERFORM pg_sleep(600); END $$'
);
both_agree('in PL/pgSQL', 'expanded array');
$target->cancel;

$reader->query('SELECT pg_advisory_lock(1)');
$target->start('SELECT pg_advisory_lock(1)')->await("wait_event_type = 'Lock'");
both_agree('waiting for a lock', 'ExecutorState');
$target->cancel;

# Every function gives the same rows, and the same ids, by every route.
$target->query(<<~'SQL');
	SELECT count(memctx_lab_free(h)) FILTER (WHERE h % 3 = 0)
	FROM unnest('{AllocSet,Slab,Generation}'::text[]) AS type,
	     memctx_lab_alloc(memctx_lab_create(type, type, chunk_size => CASE type WHEN 'Slab' THEN 50 END), 50, 3000) AS h
	SQL
for my $type (qw(AllocSet Slab Generation))
{
	my $id = $target->query("SELECT id FROM memctx_contexts() WHERE name = '$type'");
	my $sql = join ';', "SELECT * FROM memctx_contexts($pid) WHERE id = $id",
	  map { "SELECT * FROM memctx_$_($pid, $id)" }
	  qw(freelists blocks chunks chunk_sizes parameters block_map);
	my $own = $target->query($sql);

	ok($reader->query("SET memctx_inspect.read_method = $_; $sql") eq $own, "$type in detail, $_")
	  for @methods;
}
$reader->query('RESET memctx_inspect.read_method');

my $totals = "SELECT count(*), sum(total_bytes), sum(free_bytes) FROM memctx_contexts($pid)";
my $awake = $reader->query($totals);
kill STOP => $pid;
is($reader->query($totals), $awake, 'a stopped process');
kill CONT => $pid;

# Logical decoding holds an open transaction in Slab and Generation contexts.
$reader->query(<<~'SQL');
	CREATE PUBLICATION everything FOR ALL TABLES;
	SELECT pg_create_logical_replication_slot('slot', 'pgoutput')
	SQL
$target->query('BEGIN; INSERT INTO t SELECT * FROM t LIMIT 20000');
$reader->query('CREATE TABLE flushed ()');
my $decoder = IPC::Run::start(
	[
		qw(pg_recvlogical --start --no-loop -S slot -f /dev/null -o proto_version=1 -o publication_names=everything -d),
		$node->connstr('postgres')
	]
);
my $sender = wait_until('decoding', sub { $reader->query(<<~'SQL') });
	SELECT pid FROM pg_stat_replication, memctx_contexts(pid)
	WHERE (name, type) = ('Tuples', 'Generation') AND used_bytes > 1000000
	  AND sent_lsn >= pg_current_wal_flush_lsn()
	SQL
both_agree('logical decoding', 'Change', $sender);
$decoder->kill_kill;
$target->query('ROLLBACK');

my $standby = start_standby($node, 'standby');
$target->start(<<~'SQL');
	CREATE FUNCTION nap() RETURNS bool PARALLEL SAFE LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(600); RETURN true; END';
	SET parallel_setup_cost = 0; SET min_parallel_table_scan_size = 0;
	SELECT count(*) FROM t WHERE nap()
	SQL
wait_until(
	'a parallel worker',
	sub {
		$reader->query(
			"SELECT 1 FROM pg_stat_activity WHERE leader_pid = $pid AND wait_event = 'PgSleep'");
	}
);

my %seen;
for my $session ($reader, Session->new($standby))
{
	for (
		split /\n/,
		$session->query(
			'SELECT pid, backend_type FROM pg_stat_activity WHERE pid <> pg_backend_pid()')
	  )
	{
		my ($process, $type) = split /\|/;

		next if $seen{$type}++;
		if ($major > 14 || $type !~ /checkpointer|writer|startup|walreceiver/)
		{
			# While a walreceiver waits, it holds a chunk that it frees before it logs.
			agrees_with_server($session, $process, $_, $type)
			  for $type eq 'walreceiver' ? 'signal' : @methods;
			next;
		}
		like($session->attempt(<<~"SQL"), qr/\At\n.*cannot be read by signal/, "$type, on 14");
			SELECT count(free_bytes) > 3 FROM memctx_contexts($process);
			SET memctx_inspect.read_method = signal; SELECT memctx_contexts($process); RESET ALL
			SQL
	}
	is($session->query('SELECT string_agg(problem, $$,$$) FROM memctx_processes'),
		'', 'the view reads them all');
}
ok($seen{$_}, "met a $_")
  for 'parallel worker', 'startup', 'walsender', 'checkpointer', 'autovacuum launcher';
$target->cancel;

my $postmaster = (split /\n/, slurp_file($node->data_dir . '/postmaster.pid'))[0];
my $stranger = Session->new($standby);
like(
	$reader->attempt("SELECT memctx_contexts($_)"),
	qr/PID $_ is not a process of this cluster/,
	'not ours'
) for $postmaster, $stranger->pid;

# A foreign context can only be measured by its own process.
my $foreign = $target->query('SELECT test_foreign_context()');
is($reader->query(<<~"SQL"), "unknown|\n|t\nunknown|8192", 'a foreign context');
	SELECT type, total_bytes FROM memctx_contexts($pid) WHERE id = $foreign;
	SELECT total_bytes, problem ~ 'unknown type' FROM memctx_processes WHERE pid = $pid;
	SET memctx_inspect.read_method = signal;
	SELECT type, total_bytes FROM memctx_contexts($pid) WHERE id = $foreign
	SQL

my $damaged = $target->query('BEGIN; SELECT test_wild_freelist(true)');

# Damage is reported only for a process that sleeps, which it does just after replying.
wait_until('the target to sleep', sub { slurp_file("/proc/$pid/status") =~ /^State:\s+S/m });
is(
	$reader->query(
		"SET memctx_inspect.read_method = $_; SELECT context_id FROM memctx_check($pid)"),
	$damaged,
	"damage, $_"
) for @methods;
$target->query('SELECT test_wild_freelist(false); COMMIT');

# Idents arrive in the reader's encoding.  Here: e acute, and Cyrillic zhe.
my %ident = (
	LATIN1 => '\351',
	KOI8R => '\366',
	UTF8 => '\303\251\320\226\377',
	SQL_ASCII => '\303\251\351'
);
my %in;
for my $encoding (keys %ident)
{
	$reader->query("CREATE DATABASE \"$encoding\" TEMPLATE template0 ENCODING '$encoding'");
	$in{$encoding} = Session->new($node, $encoding);
	install_into($in{$encoding});
	$in{$encoding}->query("SELECT test_ident('$ident{$encoding}')");
}
for (
	[qw(LATIN1 UTF8 c3a9)], [qw(KOI8R UTF8 d096)], [qw(UTF8 LATIN1 e93f3f)],
	[qw(UTF8 KOI8R 3ff63f)], [qw(SQL_ASCII UTF8 c3a93f)], [qw(KOI8R LATIN1 3f)],
	[qw(LATIN1 SQL_ASCII e9)]
  )
{
	my ($from, $to, $expected) = @$_;

	is(
		$in{$to}->query(
			"SELECT encode(convert_to(ident, '$to'), 'hex') FROM memctx_contexts(@{[ $in{$from}->pid ]}) WHERE name = 'with ident'"
		),
		$expected,
		"$from to $to"
	);
}

done_testing();
