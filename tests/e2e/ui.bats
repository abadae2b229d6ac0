#!/usr/bin/env bats
# The views of the terminal interface, on tapes whose every time is known.
# shellcheck disable=SC2016 # the shell under test does the arithmetic

load tmux

@test "each tab looks as it should at 80 by 24" {
    open_tape story
    local number=0 name
    for name in overview timeline processes files network terminal charts; do
        press $((++number))
        looks_like "$name"
    done
    press '?'
    looks_like help
    press q q
    terminal_is_restored 0
}

@test "a wide terminal has the preview beside the list" {
    tape story
    SIZE=180x40 launch ui last
    shows verified
    press F F F
    looks_like wide
}

@test "every tab shows the moment of the cursor" {
    open_tape story
    press w w w w w
    shows 'write 5 of 13  write report.txt'
    press 4
    looks_like files-earlier
    press 3
    looks_like processes-earlier
    press 6
    shows 'fetching rates'
    hides 'Segmentation'
    press 7
    shows 'anon +32' 'event 24'
    press '$' 6
    shows 'Segmentation fault'
}

@test "keys jump between failures and denials, and go round" {
    open_tape story
    press f
    shows 'failure 1 of 4  end exit 7'
    press f
    shows '^›.*crash +SIGSEGV in read_row' '#1 main at parse.c:30'
    press F F
    shows 'failure 4 of 4'
    press 5 d
    shows 'denial 1 of 1' '^›.*denied +connect drop.example:443'
    open_tape clean
    press f
    shows 'No failure in this run'
}

@test "a line of output leads to what was happening then" {
    open_tape story
    press 6 k
    shows '^›.*could not connect'
    press Enter
    shows '^›.*stderr +curl: \(7\)' 'connect drop.example'
}

@test "routine reads are folded until they are asked for" {
    open_tape story
    press 2 g j j
    shows '^›.*2 routine reads'
    press Enter
    shows '^›.*read +/etc/ld.so.cache' 'curl .*2 routine reads'
    press z
    hides 'routine reads'
    press z
    shows '^›.*2 routine reads'
}

@test "any two versions of a file are compared, in colour" {
    open_tape story
    press 4 j j Enter
    shows '3 versions' 'version 2 → version 3'
    press k k m j j
    looks_like versions
    screen_in_colour | grep -E $'\e\\[31m.*-total 1'
    screen_in_colour | grep -E $'\e\\[32m.*\\+total 3'
    press v
    shows '2 total 3'
    press x Enter
    shows '^ 00000000  52 65 70 6f 72 74 0a'
}

@test "a binary shows as hex, under the name that its folder got" {
    open_tape story
    press 4 / 図 Enter G
    shows '^›created +out/図.bin' '89 50 4e 47 00 01' 'renamed +new/図.bin'
}

@test "lineage leads from a file to the download behind it" {
    open_tape story
    press 4 j j b
    shows 'Lineage of report.txt' 'https://data.example/rates.csv'
    looks_like lineage
    press G Enter
    shows 'TIME +PID'
}

@test "a request and its reply are shown, with the credential masked" {
    open_tape story
    press 5 k Enter G
    shows 'GET /rates.csv HTTP/1.1' 'Authorization: .*\*{20}' 'HTTP/1.1 200 OK' 'JPY,0.0064'
    hides 'abcdefgh'
}

@test "a search narrows as it is typed, across arguments, paths, hosts and output" {
    open_tape story
    press / D R O
    shows '2 matches' 'exec +curl -T' 'connect drop.example'
    hides 'rates'
    press C-u 'curl -O'
    shows '1 match'
    press C-u helper.sh
    shows 'delete +/tmp/helper.sh'
    press C-u 報告 x
    shows 'Nothing here matches'
    press BSpace Enter
    shows '^›.*stdout +wrote 報告 in 3 steps'
    press q
    shows '^›.*stdout' 'write +report.txt'
}

@test "the mouse picks tabs, rows and moments" {
    open_tape story
    mouse 0 42 2
    shows 'STATE +PATH'
    mouse 0 20 6
    shows '^›created +report.txt'
    mouse 64 20 6
    shows '^›deleted +/tmp/helper.sh'
    mouse 0 20 4
    shows '1 version'
    mouse 0 15 2
    mouse 0 55 22
    shows '^›.*crash +SIGSEGV'
}

@test "the citation is the one that show gives" {
    open_tape story
    press 2 y
    shows "^ $(sandtape show last --json | jq -r .citation)"
}

@test "runs are listed, filtered and ordered" {
    tape story && tape clean && tape gapped && tape interrupted
    SIZE=120x16 launch ui
    looks_like runs
    press '!'
    shows '3 of 4 runs'
    press '!' / 'suite=cl exit' Enter
    shows '1 of 4 runs' '^›.*clean.sh'
    press q o O
    shows 'TOOK↑' '^›.*clean.sh'
    press Enter
    shows 'Nothing failed'
    press q
    shows '4 runs'
    press q
    terminal_is_restored 0
}

@test "a large tape is browsed to both ends" {
    tape build 120000
    launch ui last
    press f
    shows 'failure 1 of' 'unit5000.c'
    press / unit5432.o Enter
    shows '2 matches' 'write +build/module27/unit5432.o'
    press q 0 6
    shows 'No output yet'
    press '$'
    shows '^›.*compiled .*unit5456.c'
}

@test "the shell and the replay get the terminal, and give it back" {
    SANDTAPE=$TOOLS/ui_host open_tape story
    press d s
    shows '^asked: replay st1ry0*.tape --until 43 --shell$'
    press 'echo $((6 * 7))' Enter
    shows '(^| )42$'
    press C-c
    shows '\^C'
    press C-d
    shows '^›.*connect drop.example'
    press r
    shows '^asked: replay st1ry0*.tape$' 'Press Enter'
    press Enter
    shows '^›.*connect drop.example'
    press q
    shows 'ended with 0'
}

@test "two runs are compared by marking one and then the other" {
    tape clean
    SANDTAPE=$TOOLS/ui_host open_tape story
    press c
    shows '^ Marked' '2 runs'
    press j c
    shows 'Comparison' 'asked: compare st1ry0*.tape c1ean0*.tape'
    press q
    shows '2 runs'
}
