# shop.pl MODE: prints "ready PID" and runs for a minute.
#
# busy: checkout spends 70 % in price_items and 30 % in add_tax.
# blocked: sleeps under each kind of call that Perl has, and writes what caller() says to "expected".
# calls: makes short calls as fast as it can. A sub whose name ends in _a calls only others that do,
#     and likewise for _b.
# xs: List::Util's first() calls a block, which sleeps.
# digest: spends its time in Digest::MD5, which is XS code.
# threads: three threads sleep in subs of their own, and a fourth is busy. Each writes "expected.TID".
use strict;
use warnings;
use Digest::MD5 ();
use List::Util  ();

sub ready {
    syswrite STDOUT, "ready $$\n";
    return;
}

sub burn {
    my ($rounds) = @_;
    my $total = 0;
    for my $i ( 1 .. $rounds ) {
        $total += $i * $i % 7;    # the hot line
    }
    return $total;
}

sub price_items { return burn(7000) }
sub add_tax     { return burn(3000) }

sub checkout {
    for ( my $end = time + 60 ; time < $end ; ) {
        price_items();
        add_tax();
    }
    return;
}

# caller() pairs each sub with the place of its call, and we with the place in it.
sub write_expected {
    my ($path) = @_;
    my $text = '';
    for ( my $depth = 0 ; my ( undef, $file, $line ) = caller $depth ; $depth++ ) {
        my $name = ( caller $depth + 1 )[3] // '(main)';
        $text .= "$name " . $file =~ s{.*/}{}r . ':' . ( $line || 'null' ) . "\n";
    }
    open my $out, '>:encoding(UTF-8)', $path or die "$path: $!\n";
    print {$out} $text;
    close $out or die "$path: $!\n";
    ready() if $path eq 'expected';
    return 60;
}

sub await_orders {
    my ($path) = @_;
    return sleep write_expected( $path // 'expected' );
}

package Shelf {    ## no critic (RequireFilenameMatchesPackage)
    use overload '""' => \&label;

    sub label {
        my sub lexical { return main::await_orders() }
        return lexical();
    }

    sub TIESCALAR { return bless [], 'Shelf' }

    sub FETCH {
        my ($self) = @_;
        if ( $ARGV[1] ) {
            return;
        }
        elsif ( $ARGV[0] ) {
            "$self";    # Perl optimises this statement's own line away
        }
    }

    sub Stock::DESTROY {
        tie my $shelf, 'Shelf';
        return "$shelf";
    }
}

sub by_price {
    my $stock = bless [], 'Stock';
    undef $stock;
    return 0;
}

sub open_shop {
    my @prices = ( 1, 2 );
    my $sort   = sub {
        local *__ANON__ = "sort_caf\x{e9}";
        return eval { @prices = sort by_price @prices };
    };
    local $SIG{__WARN__} = sub { goto &$sort };
    return eval 'warn "open"';    ## no critic (ProhibitStringyEval)
}

sub leaf_a    { return $_[0] + 1 }
sub leaf_b    { return $_[0] + 2 }
sub named_a   { return leaf_a(1) + leaf_a(2) }
sub named_b   { return leaf_b(1) + leaf_b(2) }
sub dynamic_b { return $_[0]->(1) }

sub callback_a {
    return List::Util::first { leaf_a(1) } 1;
}

sub make_calls {
    for ( my $end = time + 60 ; time < $end ; ) {
        for ( 1 .. 1000 ) {
            named_a();
            named_b();
            callback_a();
            dynamic_b( \&leaf_b );
        }
    }
    return;
}

sub find_order {
    return List::Util::first { await_orders() } 1;
}

sub digest {
    my $order = 'x' x 1e7;
    ready();
    for ( my $end = time + 60 ; time < $end ; ) {
        Digest::MD5::md5($order);
    }
    return;
}

sub await_in_thread { return await_orders( 'expected.' . readlink('/proc/thread-self') =~ s{.*/}{}r ) }
sub refund          { return await_in_thread() }
sub restock         { return await_in_thread() }

sub start_threads {
    require threads;
    threads->create($_)->detach for \&refund, \&restock, \&checkout;
    ready();
    return await_in_thread();
}

sub require_opening {
    open my $out, '>', 'opening.pl' or die "opening.pl: $!\n";
    print {$out} "BEGIN {\n    main::open_shop();\n}\n";
    close $out or die "opening.pl: $!\n";
    return require './opening.pl';    ## no critic (RequireBarewordIncludes)
}

my %modes = (
    busy    => sub { ready(); checkout() },
    calls   => sub { ready(); make_calls() },
    blocked => \&require_opening,
    xs      => \&find_order,
    digest  => \&digest,
    threads => \&start_threads,
);
$modes{ $ARGV[0] }->();
