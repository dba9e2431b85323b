#!/usr/bin/perl
# The signal method, on a cluster whose kernel really refuses direct reads.

use strict;
use warnings FATAL => 'all';

use MemctxTest;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(sleep);

my $node = start_node('refused', $REFUSE);
my $reader = Session->new($node);
my $target = Session->new($node);
my $pid = $target->pid;

like(
	$reader->attempt("SELECT memctx_contexts($pid)"),
	qr/ERROR: .*kernel does not allow.*\nDETAIL: .*not permitted.*ptrace_scope.*\nHINT: .*shared_preload_libraries/,
	'not preloaded: why, and what to do'
);
is(
	$reader->query(
		"SELECT total_bytes IS NULL, private_bytes > 0, problem ~ 'kernel' FROM memctx_processes WHERE pid = $pid"
	),
	't|t|t',
	'the view still has the size'
);
like(
	$reader->attempt("SET memctx_inspect.read_method = 'Signal'; SELECT memctx_contexts($pid)"),
	qr/not preloaded/,
	'nor can it signal'
);

$node->append_conf('postgresql.conf', $PRELOAD);
$node->restart;
($reader, $target) = map { Session->new($node) } 1 .. 2;
$pid = $target->pid;
my $offset = -s $node->logfile;
my $count = "SELECT count(*) FROM memctx_contexts($pid) WHERE name = 'CachedPlanSource'";

sub loop_reading
{
	my ($session, $process, $reads) = @_;

	return $session->start(<<~"SQL")->await("query ~ 'LOOP'");
		DO \$\$ BEGIN FOR n IN 1..$reads LOOP PERFORM count(*) FROM memctx_contexts($process); END LOOP; END \$\$
		SQL
}

like(
	$reader->attempt(
		"SET memctx_inspect.read_method = direct; SELECT memctx_contexts($pid); RESET ALL"),
	qr/kernel does not allow.*HINT: .*read_method/s,
	'direct stays direct'
);

loop_reading($_->[0], $_->[1]->pid, 2000) for [ $reader, $target ], [ $target, $reader ];
is($reader->finish . $target->finish, '', 'two backends read each other');

my @crowd = map { loop_reading(Session->new($node), $pid, 500) } 1 .. 8;
is($target->query('SELECT count(*) FROM generate_series(1, 2000000)'),
	2_000_000, 'the target works on');
is(join('', map { $_->finish } @crowd), '', 'many readers at once');

prepare_statements($target, 20_000);
is($reader->query($count), 20_000, 'auto falls back, for a tree of any size');

$reader->query("SELECT pg_cancel_backend($pid)");
is($reader->query($count), 20_000, 'an idle target with a cancel pending');
like(
	$reader->attempt("SET log_min_messages = fatal; $count; RESET ALL"),
	qr/log_min_messages is too high/,
	'no signal where the hook would not run'
);

# Each strikes at a different moment of a read.
for my $signal ((qw(INT TERM STOP)) x 4)
{
	my $victim = loop_reading(Session->new($node), $pid, 1_000_000);

	sleep rand 0.02;
	kill $signal => $victim->pid;
	is($target->query('SELECT 1') . $reader->query($count), '120000', "a reader gets SIG$signal");
	kill CONT => $victim->pid;
	$signal eq 'STOP' ? $victim->cancel : $victim->finish;
}
wait_until('temporary files to go', sub { !(() = glob $node->data_dir . '/base/pgsql_tmp/*') });

$reader->query("SET memctx_inspect.read_timeout = '200ms'");
$target->start('SELECT test_spin()')->await("state = 'active'");
wait_until('the loop', sub { $reader->attempt($count) =~ /did not answer within 200 ms/ });
$target->cancel;
kill STOP => $pid;
like(
	$reader->attempt($count),
	qr/did not answer within 200 ms.*HINT: .*read_timeout/s,
	'a stopped target'
);
like(
	$reader->query("SELECT problem FROM memctx_processes WHERE pid = $pid"),
	qr/did not answer/,
	'in the view'
);
kill CONT => $pid;
$reader->query('RESET ALL');
is($reader->query($count), 20_000, 'and once it runs again');

# Before 17, the server's own dump of this would overflow the stack.
$target->query('BEGIN; SELECT test_nest(200000)');
is($reader->query("SELECT max(level) FROM memctx_contexts($pid)"), 200_001, 'a very deep tree');
$target->query('SELECT test_unnest(); COMMIT');

system_or_bail('pgbench', '-iq', $node->connstr('postgres'));
my ($pgbench, $client) = start_pgbench($node, 1);
is(loop_reading($reader, $client, 3000)->finish, '', 'a busy target');
ok($pgbench->pumpable, 'which met no error');
$pgbench->kill_kill;

loop_reading($reader, $pid, 1_000_000);
kill TERM => $pid;
like(
	$reader->finish,
	qr/ERROR: .*(exited while|not a process of this cluster)/,
	'a target that exits'
);

is(complaints($node, $offset), '', 'the log is clean');
$target = Session->new($node);
agrees_with_server($reader, $target->pid, 'auto', "a user's own request is still logged");

done_testing();
