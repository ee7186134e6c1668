<?php

// usage: alternate.php MODE GATE: as alternate.py, with its modes `calls`, `compiled` and `siblings`.

declare(strict_types=1);

function left(): void
{
    file_exists('/auscult-none/left');
}

function right(): void
{
    file_exists('/auscult-none/right');
}

function calls(): void
{
    for ($i = 0; $i < 300; $i++) {
        left(); // calls left
        right(); // calls right
    }
}

// PHP keeps named functions, but frees the code around them.
function compiled(): void
{
    for ($i = 1000; $i < 1300; $i++) {
        $line = 2 + $i % 7;
        eval(str_repeat("\n", $line - 1) . "file_exists('/auscult-none/eval/$line');");
    }
}

// As FPM's workers do, each child compiles its own code at the same addresses.
function siblings(): void
{
    for ($i = 1000; $i < 1020; $i++) {
        if (pcntl_fork() === 0) {
            eval("function f$i() {\nfile_exists('/auscult-none/f$i/2'); } f$i();");
            exit;
        }
        pcntl_wait($status);
    }
}

echo 'ready ' . getmypid() . "\n";
file_get_contents($argv[2]);
$argv[1]();
echo "done\n";
file_get_contents($argv[2]);
