# usage: alternate.pl MODE GATE: as alternate.py, with its modes `calls`, `compiled` and `siblings`.
use strict;
use warnings;

sub left {
    return -e '/auscult-none/left';
}

sub right {
    return -e '/auscult-none/right';
}

sub calls {
    for (1 .. 300) {
        left();     # calls left
        right();    # calls right
    }
    return;
}

sub compiled {
    for my $i (1000 .. 1299) {
        my $line = 2 + $i % 7;
        my $source = "sub f$i {" . "\n" x ($line - 1) . "-e '/auscult-none/f$i/$line' } f$i(); 1";
        eval $source or die "$@\n";    ## no critic (ProhibitStringyEval)
        delete $main::{"f$i"};
    }
    return;
}

# Each child has the same addresses and sequence numbers as the others, and as the parent has later.
sub siblings {
    my @sources = map { "sub f$_ {\n-e '/auscult-none/f$_/2' } f$_(); 1" } 1000 .. 1019;
    for my $source (@sources) {
        my $child = $source ne $sources[-1] && fork;
        next if $child && waitpid $child, 0;
        eval $source or die "$@\n";    ## no critic (ProhibitStringyEval)
        exit if $source ne $sources[-1];
    }
    return;
}

sub pass_gate {
    open my $gate, '<', $ARGV[1] or die "$!\n";
    my @lines = <$gate>;
    return close $gate;
}

STDOUT->autoflush(1);
print "ready $$\n";
pass_gate();
main->can($ARGV[0])->();
print "done\n";
pass_gate();
