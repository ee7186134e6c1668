# usage: awk -v needed=COUNT -f calls.awk FOLDED: there are at least so many samples of Calls.java,
# fewer than 1 in 1,000 are impossible, and most show the whole stack.
function calls(method, rest) { return "( " method rest ")?" }
function via(name, digits,    worker) {
    worker = "Worker[" digits "]"
    return " " name calls(worker ".applyAsInt", calls(worker ".step1", calls("step2",
        calls("(Copier|Allocator|Locker).step3", calls("step4", calls("step5"))))))
}
BEGIN { possible = "^ work( readWorker| Loader.*|" via("viaEven", "02468") "|" via("viaOdd", "13579") ")?$" }
!/^calls-/ { next }
{ gsub(/ \([A-Za-z]+\.java[:0-9]*\)/, "") }
{ count = $NF; all += count; sub(/ [0-9]+$/, "") }
/stack cut|not seen|while it was read/ { marked += count; next }
{
    stack = ""
    for (i = split($0, frames, ";"); i > 0; i--)
        if (frames[i] ~ /^Calls/ && frames[i] !~ /Lambda/)
            stack = " " substr(frames[i], length("Calls.") + 1) stack
    if (stack !~ possible) { impossible += count; print }
    deepest += stack ~ /step3/ ? count : 0
}
END {
    print all, "samples,", deepest, "in step3,", marked + 0, "marked,", impossible + 0, "impossible"
    exit all < needed || !deepest || marked * 4 > all || impossible * 1000 >= all
}
