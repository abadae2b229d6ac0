# bash completion for sandtape. The program itself knows what may follow.
# shellcheck shell=bash

_sandtape() {
    # shellcheck disable=SC2034 # _init_completion sets them all
    local cur prev words cword lines index start=''
    _init_completion -n =: || return
    mapfile -t lines < <("${words[0]/#\~/$HOME}" complete -- "${words[@]:1:cword-1}" "$cur" 2>/dev/null)
    [[ $cur != --*=* ]] || cur=${cur#*=}
    case ${lines[0]-} in
    words)
        lines=("${lines[@]:1}")
        COMPREPLY=("${lines[@]%%$'\t'*}")
        __ltrim_colon_completions "$cur"
        ;;
    files) _filedir ;;
    folders) _filedir -d ;;
    command\ *)
        # COMP_WORDS is also split at = and :, so the word has another number there.
        local before
        printf -v before %s "${words[@]:0:${lines[0]#command }}"
        for ((index = 0; index < COMP_CWORD && ${#start} < ${#before}; index++)); do
            start+=${COMP_WORDS[index]}
        done
        _command_offset "$index"
        ;;
    esac
}

complete -F _sandtape sandtape
