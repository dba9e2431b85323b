#!/usr/bin/perl
# The decoders on damaged copies of real contexts.

use strict;
use warnings FATAL => 'all';

use MemctxTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('damage');
my $session = Session->new($node);
my $major = major_version($node);
my $assert = $session->query('SHOW debug_assertions') eq 'on';

sub reports
{
	my ($type, $damage, $expected) = @_;

	return like($session->query("SELECT test_damage('$type', '$damage')"), $expected,
		"$type: $damage");
}

for my $type (qw(AllocSet Slab Generation), $major >= 17 ? 'Bump' : ())
{
	reports($type, 'none', qr/\A\z/);
	reports($type, 'mem_allocated', qr/do not add up/);
	reports($type, 'sibling cycle', qr/list of its children/);
	reports($type, 'name', qr/name or ident/);
	reports($type, 'callbacks', qr/reset callbacks/);
	reports($type, 'chunk header', qr/chunk's header is damaged/) if $assert || $type ne 'Bump';
	reports($type, 'overrun', qr/wrote past the end/) if $assert;
}
for my $type (qw(AllocSet Slab))
{
	reports($type, $_, qr/freelist is broken/) for 'use after free', 'double free';
}

# The module raises an error if a walk loops or gives impossible figures.
cmp_ok($session->query("SELECT test_random_damage($_, 5000)"), '>', 3000, "random damage, seed $_")
  for 1 .. 3;

done_testing();
