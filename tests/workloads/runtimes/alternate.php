<?php

// usage: alternate.php MODE GATE: as alternate.py, with its modes `calls` and `compiled`.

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

echo 'ready ', getmypid(), "\n";
file_get_contents($argv[2]);
$argv[1]();
echo "done\n";
file_get_contents($argv[2]);
