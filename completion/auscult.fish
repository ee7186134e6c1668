# fish completion for the Auscult tools, each of which says itself what may follow.

function __auscult_complete
    set -l words (commandline -opc)
    set -l typed (commandline -ct)
    set -l lines ($words[1] --complete $words[2..-1] "$typed" 2>/dev/null)
    switch "$lines[1]"
        case words
            string join \n -- $lines[2..-1]
        case command
            __fish_complete_command
        case files
            __fish_complete_path "$typed"
    end
end

complete -c (basename (status filename) .fish) -f -a '(__auscult_complete)'
