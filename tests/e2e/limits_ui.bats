#!/usr/bin/env bats
# Where the terminal interface stops showing content, as docs/limits.md has it.

load tmux
load limits

# to_end: of the text that is being opened, once it has loaded.
to_end() {
    shows ' 0% ─$'
    press G
    shows ' end ─$'
}

@test "a file, as text and as hex" {
    capped_run -- sh -c 'yes 1234567 | head -c 1M >a; yes 1234567 | head -c 1048577 >b
        head -c 256K /dev/zero >c; head -c 262145 /dev/zero >d'
    capped_ui
    press 4 Enter Enter && to_end
    shows '131072 1234567'
    screen_lacks 'only the first'
    press q q j Enter Enter && to_end
    shows '131072 1234567' 'only the first 1 MiB'
    press q q j Enter Enter && to_end
    shows '0003fff0  00'
    screen_lacks 'only the first'
    press q q j Enter Enter && to_end
    shows '0003fff0  00' 'only the first 256 KiB'
}

@test "a diff" {
    yes 123456789012345 | head -c 8M | tee a >b
    capped_run -- sh -c 'echo x | dd of=a conv=notrunc status=none; echo x >>b'
    capped_ui
    press 4 Enter Enter
    shows '^─ a · version' '\+x'
    screen_lacks 'only the first'
    press q q j Enter Enter
    shows '^─ b · version' 'only the first 8 MiB'
}

@test "the body of a reply" {
    for bytes in 131072 131073; do
        "$TOOLS/awkward_tape" one_reply $bytes
        capped_ui
        press 5 G Enter && to_end
        shows 'reply line 8192'
        same "$(screen | grep -c 'only the first 128 KiB')" $((bytes - 131072))
    done
}

@test "output" {
    capped_run -- seq 300000 >/dev/null
    capped_ui
    press 6
    shows ' 300000$' 'go back in time for earlier output'
    press g
    shows '^›.* 2949[0-9][0-9]$' # 5,000 lines above those on the screen
}

@test "a terminal is drawn from its last 32 MiB of output" {
    "$TOOLS/awkward_tape" one_screen $(((32 << 20) - 1))
    capped_ui
    press 6
    shows 'drawn long ago' '80×24'
    "$TOOLS/awkward_tape" one_screen $((32 << 20))
    capped_ui
    press 6
    shows 'go back in time for earlier output'
    screen_lacks 'drawn long ago'
}
