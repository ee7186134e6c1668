# Compares fsusage's JSON for fileops, as an array, with the lines that fileops printed, in $expected.
# It gives the pairs that differ. With $lenient, a path may also be unknown or cut, or keep its "..",
# as long as two in three lines are whole.

def shown($path): if $lenient then $path | gsub("/[^/.]+/\\.\\./"; "/") else $path end;

def line: [.call, .errno // "ok", shown(.path // "-"), shown(.second_path // empty)] | join(" ");

def is_part_of($whole):
    . == "-" or . == $whole or
    (contains("...") and (ltrimstr("...") | rtrimstr("...")) as $part | $whole | contains($part));

def is_honest:
    [(.got, .wanted) | split(" ")] as [$got, $wanted]
    | $got[:2] == $wanted[:2] and all(range(2; $got | length); . as $i | $got[$i] | is_part_of($wanted[$i]));

map(select(.name != "true" and .device == null and (.blocked | not)))
| (map(.path) | index("/BEGIN")) as $begin
| (map(.path) | index("/END")) as $finish
| [(.[$begin + 1:$finish] | map(line)), ($expected | rtrimstr("\n") | split("\n"))]
| transpose
| map({got: (.[0] // ""), wanted: (.[1] // "")})
| length as $count
| map(select(.got != .wanted))
| if $lenient and length * 3 <= $count then map(select(is_honest | not)) else . end
| .[]
