# usage: awk -v needed=STACKS -v whole=WHOLE -f churn.awk FOLDED: there are at least so many stacks of
# churn.js, so many of them have no frame that is marked as missing, and fewer than 1 in 1,000 is
# impossible. The share that is marked depends on our speed against the GC's.
#
# Each frame has to follow its only caller, or such a mark, and have its own script and no other line.
BEGIN { FS = ";" }
/;run \(churn/ || /(outer|middle|leaf)_[0-9]/ {
    count = $0; sub(/.* /, "", count); all += count
    is_wrong = 0
    for (i = 2; i <= NF; i++) {
        if ($i !~ /^(outer|middle|leaf)_/) continue
        split($i, part, /[_ ]/); n = part[2]
        line = part[1] == "outer" ? 1 : part[1] == "middle" ? 2 : 3
        caller = line == 1 ? "run " : line == 2 ? "outer_" n " " : "middle_" n " "
        if ($(i - 1) !~ "^(" caller "|.program.s frames not seen|.stack cut)") is_wrong = 1
        if ($i !~ "\\(script_" n "\\.js(:" line ")?\\)") is_wrong = 1
    }
    if (is_wrong) { wrong += count; print }
    if (/not seen|stack cut/) marked += count
}
END {
    print wrong + 0, "impossible and", marked + 0, "marked of", all
    exit all < needed || wrong * 1000 >= all || all - marked < whole
}
