#!/bin/bash
# usage: lint.sh [--format] [FILE...]
# clang-format, clang-tidy, shellcheck and the layer rule, on the given files or on all of them.
set -euo pipefail
cd "$(dirname "$0")/.."

rewrite=false
if [[ ${1-} == --format ]]; then
    rewrite=true
    shift
fi
if (($#)); then
    files=("$@")
else
    mapfile -t files < <(find . -path ./build -prune -o -path ./.git -prune -o -type f -printf '%P\n')
fi

matching() {
    printf '%s\n' "${files[@]}" | grep -E "$1" || true
}

# Includes point down this list; folders on one row do not include each other.
# shellcheck disable=SC2016 # the dollars are for awk
check_layers() {
    matching '^(base|store|bpf|recorder|runner|replay|cli|tui|broker)/.*\.[ch]$' | xargs -r awk '
        BEGIN {
            rows = split("base,store,recorder bpf,runner,replay,cli tui broker", row, ",")
            for (r = 1; r <= rows; r++)
                for (i = split(row[r], names, " "); i > 0; i--) level[names[i]] = r
            allowed["recorder bpf"] = allowed["cli tui"] = allowed["cli broker"] = 1
        }
        /^#include "/ {
            split(FILENAME, from, "/"); split($2, to, /["\/]/)
            if (!(to[2] in level) || (from[1] != to[2] && level[to[2]] >= level[from[1]] &&
                                      !((from[1] " " to[2]) in allowed))) {
                print FILENAME ":" FNR ": " from[1] "/ may not include " $2
                bad = 1
            }
        }
        END { exit bad }'
}

if $rewrite; then
    matching '\.[ch]$' | xargs -r clang-format -i
    exit
fi

status=0
read -ra language < <(make -s --no-print-directory print-language)
matching '\.[ch]$' | xargs -r clang-format --dry-run -Werror || status=1
matching '\.(sh|bash|bats)$|^\.ci/run$' | xargs -r -P"$(nproc)" -n8 shellcheck -x || status=1
check_layers || status=1
# A bound on the analyser's paths for each function keeps the whole tree within minutes. Files go
# in batches, since clang-tidy takes as long to start as to read a small one.
# shellcheck disable=SC2016 # the dollars are for sh
tidy() {
    xargs -r -n12 | xargs -r -P"$(nproc)" -I{} sh -c 'exec clang-tidy --quiet $0 -- "$@"' {} "$@" \
        -fno-caret-diagnostics -Xclang -analyzer-config -Xclang max-nodes=3000
}
matching '\.c$' | { grep -v '\.bpf\.c$' || true; } | tidy "${language[@]}" || status=1
matching '\.bpf\.c$' | tidy -target bpf -I. -I"/usr/include/$(uname -m)-linux-gnu" || status=1
exit $status
