<?php

// shop.php MODE: prints "ready PID" and runs for a minute. Under FPM, MODE is the query string.
//
// busy: checkout spends 70 % in price_items and 30 % in add_tax.
// blocked: sleeps under each kind of call that PHP has, and writes its backtrace to "expected".
// calls: makes short calls as fast as it can. A function whose name ends in _a calls only others
//     that do, and likewise for _b. Of PHP's functions, only array_map calls back.
// echo: blocks in the second of two statements that write to stdout.
// extension: iconv, an extension, calls the error handler, which sleeps.

declare(strict_types=1);

namespace Shop;

function ready(): void
{
    echo 'ready ' . getmypid() . "\n";
    flush();
}

function burn(int $rounds): int
{
    for ($total = $i = 0; $i < $rounds; $i++) {
        $total += $i * $i % 7; // the hot line
    }
    return $total;
}

function price_items(): int
{
    return burn(70000);
}

function add_tax(): int
{
    return burn(30000);
}

function checkout(): void
{
    for ($end = time() + 60; time() < $end;) {
        price_items();
        add_tax();
    }
}

// A backtrace pairs each function with the place of its call, and we with the place in it.
function write_expected(array $trace, int $line): int
{
    $text = "sleep :null\n";
    $place = ['file' => __FILE__, 'line' => $line];
    foreach ([...$trace, ['function' => '{main}']] as $frame) {
        $name = strtok($frame['class'] ?? '', "\0") . ($frame['type'] ?? '') . $frame['function'];
        $file = preg_replace('|.*/|', '', $place['file'] ?? '');
        $text .= "$name $file:" . ($place['line'] ?? 'null') . "\n";
        $place = $frame;
    }
    file_put_contents('expected', $text);
    ready();
    return 60;
}

function await_orders(): void
{
    sleep(write_expected(debug_backtrace(), __LINE__));
}

function deliveries(int $depth): \Generator
{
    if ($depth) {
        yield from deliveries($depth - 1);
    }
    await_orders();
}

trait Stocked
{
    public function count(): void
    {
        foreach (deliveries(2) as $_) {
        }
    }
}

class Shelf
{
    use Stocked {
        count as recount;
    }

    public function __get(string $name): void
    {
        PHP_MAJOR_VERSION < 8 ? $this->count() : $this->recount(); // before 8, an alias has no name
    }

    public function __call(string $name, array $arguments): void
    {
        $this->stock;
    }

    public static function open(): void
    {
        $label = new class {
            public function __toString(): string
            {
                eval('(new Shop\Shelf())->refill();');
            }
        };
        implode(', ', [$label, $label]);
    }
}

function open_shop(): void
{
    $open = fn () => array_map([Shelf::class, 'open'], [1]);
    class_exists('Fiber') ? (new \Fiber($open))->start() : $open();
}

function leaf_a(int $n): int
{
    return $n + 1;
}

function leaf_b(int $n): int
{
    return $n + 2;
}

function named_a(int $n): int
{
    return leaf_a($n) + leaf_a($n);
}

function named_b(int $n): int
{
    return leaf_b($n) + leaf_b($n);
}

function dynamic_a(callable $leaf): int
{
    return $leaf(1) + array_map($leaf, [1, 2])[0];
}

function dynamic_b(callable $leaf): int
{
    return $leaf(1) + strlen(str_repeat('b', $leaf(2)));
}

function make_calls(): void
{
    for ($end = time() + 60; time() < $end;) {
        for ($i = 0; $i < 1000; $i++) {
            named_a($i);
            named_b($i);
            dynamic_a('Shop\leaf_a');
            dynamic_b('Shop\leaf_b');
        }
    }
}

function fill_stdout(): void
{
    $page = str_repeat('.', 1 << 20);
    echo '.';
    echo $page; // the blocked line
}

function convert(): void
{
    set_error_handler('Shop\await_orders');
    iconv('UTF-8', 'ASCII', "\xff");
}

$mode = $argv[1] ?? $_SERVER['QUERY_STRING'];
if ($mode === 'blocked') {
    file_put_contents('opening.php', '<?php Shop\open_shop();');
    require './opening.php';
} elseif ($mode === 'extension') {
    convert();
} else {
    ready();
    ['busy' => 'Shop\checkout', 'calls' => 'Shop\make_calls', 'echo' => 'Shop\fill_stdout'][$mode]();
}
