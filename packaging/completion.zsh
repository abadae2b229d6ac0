#compdef sandtape
# zsh completion for sandtape. The program itself knows what may follow.

local -a lines offers
local line
lines=("${(@f)$(${(Q)words[1]/#\~/$HOME} complete -- "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)}")
[[ $lines[1] == command* ]] || compset -P 1 '--*='
case $lines[1] in
words)
    for line in "${(@)lines[2,-1]}"; do
        offers+=("${${line//:/\\:}/$'\t'/:}")
    done
    offers=("${(@)offers%:}")
    _describe sandtape offers
    ;;
files) _files ;;
folders) _files -/ ;;
command\ *)
    shift ${lines[1]#command } words
    ((CURRENT -= ${lines[1]#command }))
    _normal
    ;;
*) return 1 ;;
esac
