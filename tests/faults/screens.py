"""What `ui` and `play` show of a tape, in a tmux server of the site's own."""

import contextlib
import subprocess
import time

from rig import eventually, expect

# Each command, a word that shows when it has read the tape, and the keys that lead to its other screens.
VISITS = [(["ui"], "verified", [*"234567"]), (["play", "--paused"], "paused", ["$"])]
STEADY_S = 0.7


@contextlib.contextmanager
def terminal(site, command):
    """Gives a function that calls tmux. The pane says how the command ended."""
    def tmux(*words):
        return subprocess.run(["tmux", "-u", "-f", "/dev/null", "-S", socket, *words], cwd=site.work, env=site.env,
                              user=user, group=user, stdout=subprocess.PIPE, text=True, check=True).stdout

    socket, user = site.folder / f"tmux-{time.monotonic_ns()}", site.rig.user
    tmux("new-session", "-d", "-x", "180", "-y", "50",
         "sh", "-c", '"$@"; echo "ended with $?."; exec cat', "sh", site.rig.binary, *command)
    try:
        yield tmux
    finally:
        tmux("kill-server")


def screen(tmux):
    return tmux("capture-pane", "-p")


def steady_screen(tmux):
    before, now = None, screen(tmux)
    while now != before:
        time.sleep(STEADY_S)
        before, now = now, screen(tmux)
    return now


def visit(site, tape, look):
    """Calls `look` with tmux and a name at each screen."""
    for command, word, keys in VISITS:
        with terminal(site, [*command, tape]) as tmux:
            eventually(lambda: word in screen(tmux).lower(), f"`{command[0]}` never shows '{word}'")
            look(tmux, command[0])
            for key in keys:
                tmux("send-keys", key)
                look(tmux, f"{command[0]} {key}")


def take_all(site, tape):
    seen = {}
    visit(site, tape, lambda tmux, name: seen.update({name: steady_screen(tmux)}))
    expect(len(set(seen.values())) == len(seen), "a key did not change the screen")
    return seen


def expect_same(site, tape, truth, change):
    visit(site, tape, lambda tmux, name: eventually(lambda: screen(tmux) == truth[name],
                                                    f"{change} changes `{name}` unnoticed"))


def expect_refusal(site, tape, change):
    """`ui` refuses the tape or marks it, and neither command crashes or hangs."""
    def ended():
        return "ended with" in screen(tmux)

    for command, word, keys in VISITS:
        mark = "altered" if command[0] == "ui" else word
        with terminal(site, [*command, tape]) as tmux:
            eventually(lambda: ended() or mark in screen(tmux).lower(), f"{change}: `{command[0]}` lacks '{mark}'")
            tmux("send-keys", *keys, "q", "q")
            eventually(ended, f"{change}: `{command[0]}` hangs")
            expect(any(f"ended with {status}." in screen(tmux) for status in (0, 1)),
                   f"{change}: `{command[0]}` crashes: {screen(tmux).strip()}")
