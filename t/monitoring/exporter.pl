#!/usr/bin/perl
# The shipped queries, through the real exporter on loopback.  Run by ./dev monitor.

use strict;
use warnings FATAL => 'all';

use HTTP::Tiny;
use MemctxTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('monitored');
my $target = Session->new($node);
my ($idle) = idle_connections($node, 20);

$target->query(
	"CREATE ROLE exporter LOGIN IN ROLE pg_monitor; SELECT test_leak(100000000), 'secret'");

my $address = '127.0.0.1:' . PostgreSQL::Test::Cluster::get_free_port();
local $ENV{DATA_SOURCE_NAME} =
  'host=' . $node->host . ' port=' . $node->port . ' dbname=postgres user=exporter sslmode=disable';
my $exporter = IPC::Run::start(
	[
		'prometheus-postgres-exporter',
		"--web.listen-address=$address",
		"--extend.query-path=$SOURCE/monitoring/postgres-exporter-queries.yml"
	]
);

END
{
	local $? = 0;
	$exporter->kill_kill if $exporter;
}

my $http = HTTP::Tiny->new(no_proxy => '127.0.0.1');
my $page = wait_until(
	'the exporter',
	sub {
		my $reply = $http->get("http://$address/metrics");
		$reply->{success} && $reply->{content};
	}
);
my $pid = $target->pid;

like($page, qr/^pg_exporter_last_scrape_error 0/m, 'the scrape succeeds');
for my $metric (qw(private_bytes total_bytes))
{
	my ($bytes) = $page =~ /^memctx_largest_$metric\{.*pid="$pid".*\} (\S+)/m;
	cmp_ok(abs($bytes / 1e8 - 1), '<', 0.1, "the large backend's $metric");
}
like(
	$page,
	qr/^memctx_processes\{backend_type="client backend".*\} 2\d$/m,
	'all backends are counted'
);
is(scalar(() = $page =~ /^memctx_largest_/mg), 30, 'but only ten have series of their own');
unlike($page, qr/secret/, 'no query text');
$idle->kill_kill;

done_testing();
