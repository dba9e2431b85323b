#!/usr/bin/perl
# Watching, leak checks in C, and snapshots that travel through files.

use strict;
use warnings FATAL => 'all';

use MemctxTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('reports');
my $reader = Session->new($node);
my $target = Session->new($node);
my $pid = $target->pid;

# Chunks this large have blocks of their own, so the total grows smoothly.
$target->start("SELECT test_grow('AllocSet', 20000, 2e7)")->await("state = 'active'");
my ($name, $rate) = split /\|/,
  $reader->query("SELECT name, bytes_per_second FROM memctx_watch($pid, '2 s', '100 ms') LIMIT 1");
is($name, 'growing', 'the growing context comes first');
cmp_ok(abs($rate / 2e7 - 1), '<', 0.2, 'with its rate');

$reader->start("SELECT memctx_watch($pid, '1 hour', '30 min')")->await("wait_event = 'Extension'");
like($reader->cancel, qr/canceling statement/, 'a watch can be cancelled between samples');

$reader->start(
	"SELECT name, peak_bytes > first_bytes FROM memctx_watch($pid, '1 hour', '10 ms') LIMIT 1")
  ->await("query ~ 'peak' AND now() - query_start > '0.5 s'");
kill TERM => $pid;
like(
	$reader->finish,
	qr/NOTICE: .*process $pid exited\ngrowing\|t\z/,
	'it gives what it has when the target exits'
);

is(
	$reader->query(
		<<~'SQL'), '100|0', 'a leak of 16 bytes is found, and no other, 100 times of 100');
	CREATE TABLE t AS SELECT generate_series(1, 10) AS n;
	SELECT count(*) FILTER (WHERE l.name = 'TopMemoryContext' AND bytes_per_run = 16 + value AND s ~ 'leak'),
	       count(*) FILTER (WHERE l.name <> 'TopMemoryContext' OR s !~ 'leak')
	FROM (SELECT unnest('{SELECT test_leak(16),UPDATE t SET n = n + 1,TABLE pg_am}'::text[]) AS s
	      FROM generate_series(1, 100)) AS statements,
	     memctx_leak_check(s) AS l, memctx_limits() AS h
	WHERE h.name = 'ALLOC_CHUNKHDRSZ'
	SQL

$target = Session->new($node);
prepare_statements($target, 50_000);
$target->query(q{SELECT memctx_lab_create(E'"odd" \\\\ +\n{кэш}', min_context_size => 8388608)});
is($reader->query(<<~"SQL"), 't|t', 'a snapshot of 100,000 contexts is small');
	CREATE TABLE kept AS SELECT memctx_snapshot(@{[ $target->pid ]}) AS s;
	SELECT (s ->> 'contexts')::int > 100000, length(s::text) < 100000 FROM kept
	SQL

my $file = $node->basedir . '/snapshot.json';
my $expected = $reader->query('SELECT memctx_folded(s) FROM kept');
my %ways = (
	'bare' => [ '-At', 's' ],
	'pretty' => [ '-At', 'jsonb_pretty(s)' ],
	"psql's table" => [ '-q', 's' ],
	'pretty in a table' => [ '-q', 'jsonb_pretty(s)' ],
);

for my $way (sort keys %ways)
{
	my ($option, $value) = @{ $ways{$way} };

	system_or_bail(
		'psql', '-X', $option, '-o', $file, '-c',
		"SELECT $value FROM kept",
		$node->connstr('postgres')
	);
	is($reader->query("\\set s `cat $file`\nSELECT memctx_folded(:'s')"), $expected, "saved $way");
	is(
		$reader->query(
			"\\set s `printf '\\357\\273\\277'; sed 's/\$/\\r/' $file`\nSELECT memctx_folded(:'s')"
		),
		$expected,
		"and then by a Windows editor"
	);
}

done_testing();
