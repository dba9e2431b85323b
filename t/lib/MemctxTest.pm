# What the TAP tests and the benchmarks share.  Run them through ./dev.
package MemctxTest;

use strict;
use warnings FATAL => 'all';

use feature 'state';

use Exporter 'import';
use File::Basename;
use IPC::Run;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Session;
use Time::HiRes qw(sleep time);

## no critic (ProhibitAutomaticExportation)
our @EXPORT = qw(
  $PRELOAD $REFUSE $SOURCE new_node start_node start_standby reconfigure major_version
  start_pgbench idle_connections prepare_statements wait_until log_since cpu_seconds
);

our $SOURCE  = dirname(__FILE__) . '/../..';
our $MODULE  = "$SOURCE/t/module/memctx_test";
our $PRELOAD = "shared_preload_libraries = 'memctx_inspect'";

# Preloading this makes the kernel refuse process_vm_readv.
our $REFUSE = $MODULE;

# Nodes listen on a Unix socket in a private directory, so any port is free.
sub new_node
{
	my ($name) = @_;
	state $port = 50_000;

	return PostgreSQL::Test::Cluster->new($name, port => ++$port);
}

# A running server with the extension and the test module's functions.
sub start_node
{
	my ($name, @settings) = @_;
	my $node = new_node($name);

	$node->init(allows_streaming => 'logical', extra => [qw(--encoding=UTF8 --no-locale)]);
	$node->append_conf(
		'postgresql.conf',
		join "\n",
		'log_statement = none',
		'log_replication_commands = off',
		'max_connections = 50',
		'shared_buffers = 32MB',
		'autovacuum = off',
		'jit = off',
		@settings);
	$node->start;
	Session->new($node, $_)
	  ->query(
		"CREATE EXTENSION memctx_inspect;\n\\set module '$MODULE'\n\\i $SOURCE/t/module/functions.sql")
	  for qw(postgres template1);
	return $node;
}

sub start_standby
{
	my ($primary, $name) = @_;
	my $standby = new_node($name);

	$primary->backup($name);
	$standby->init_from_backup($primary, $name, has_streaming => 1);
	$standby->start;
	return $standby;
}

# Change settings of ours, and wait until the server has seen them.
sub reconfigure
{
	my ($node, %settings) = @_;
	my $before = $node->safe_psql('postgres', 'SELECT pg_conf_load_time()');

	$node->append_conf('postgresql.conf', "memctx_inspect.$_ = '$settings{$_}'") for keys %settings;
	$node->reload;
	$node->poll_query_until('postgres', "SELECT pg_conf_load_time() > '$before'") or die "no reload\n";
	return;
}

sub major_version
{
	my ($node) = @_;

	return int($node->safe_psql('postgres', 'SHOW server_version_num') / 10_000);
}

# Returns the harness, and the pids of the clients' backends.
sub start_pgbench
{
	my ($node, $clients, @options) = @_;
	my $list = "FROM pg_stat_activity WHERE application_name = 'pgbench' AND query <> ''";
	my $run  = IPC::Run::start([ qw(pgbench -n -T 3600 -c), $clients, @options, $node->connstr('postgres') ],
		'<', \undef, '>', '/dev/null');

	$list .= " AND query NOT LIKE '%pgbench_branches' AND query NOT LIKE 'select o.n%'";
	$node->poll_query_until('postgres', "SELECT count(*) = $clients $list") or die "no pgbench\n";
	return ($run, split /\n/, $node->safe_psql('postgres', "SELECT pid $list"));
}

# Connections that have run one query over the catalogs.
sub idle_connections
{
	my ($node, $count) = @_;
	my $script = $node->basedir . '/idle.sql';

	unlink $script;
	append_to_file($script, "SELECT count(*) FROM pg_tables;\n\\sleep 3600 s\n");
	return start_pgbench($node, $count, -f => $script);
}

# Each takes two contexts.
sub prepare_statements
{
	my ($session, $count) = @_;

	return $session->query(<<~"SQL");
		DO \$\$ BEGIN FOR n IN 1..$count LOOP
			EXECUTE format('PREPARE s%s (oid) AS SELECT relname FROM pg_class WHERE oid = \$1 AND relpages < %s', n, n);
		END LOOP; END \$\$
		SQL
}

# Poll until a function returns something true, and return that.
sub wait_until
{
	my ($what, $function) = @_;
	my $deadline = time + 120;

	while (time < $deadline)
	{
		my $result = $function->();
		return $result if $result;
		sleep 0.02;
	}
	die "timed out waiting for $what\n";
}

sub log_since
{
	my ($node, $offset) = @_;

	return slurp_file($node->logfile, $offset);
}

sub cpu_seconds
{
	my ($pid) = @_;

	return (split ' ', slurp_file("/proc/$pid/schedstat"))[0] / 1e9;
}

1;
