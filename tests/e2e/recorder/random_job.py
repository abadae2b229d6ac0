"""usage: random_job.py SEED. Does the same random mix of calls for the same seed; many fail."""
import mmap, os, random, signal, socket, subprocess, sys

rng = random.Random(int(sys.argv[1]))
held = []


def name():
    return "/".join(rng.choice("abcd") for _ in range(rng.choice([1, 1, 1, 2, 2, 3])))


def data():
    return rng.randbytes(rng.randrange(1, 300))


def write():
    flags = rng.choice([os.O_WRONLY, os.O_RDWR]) | rng.choice([0, os.O_CREAT, os.O_CREAT])
    fd = os.open(name(), flags | rng.choice([os.O_TRUNC, os.O_APPEND, os.O_EXCL]), 0o644)
    os.write(fd, data())
    os.close(fd)


def hold():
    held.append(os.open(name(), os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600))


def use_held():
    if held:
        rng.choice([lambda fd: os.write(fd, data()), lambda fd: os.ftruncate(fd, 3),
                    lambda fd: os.fchmod(fd, 0o640), lambda fd: os.close(held.pop())])(held[-1])


def mapped():
    with open(name(), "x+b") as f:
        f.truncate(8)
        with mmap.mmap(f.fileno(), 8) as memory:
            memory[:] = rng.randbytes(8)


def redirected():
    with open(name(), "xb") as out:
        subprocess.run(["/bin/echo", data().hex()], stdout=out)


def connect():
    with socket.socket() as s:
        s.connect(("127.0.0.1", rng.randrange(1, 1000)))


def in_child():
    child = os.fork()
    if child == 0:
        held.clear()
        for _ in range(3):
            step([write, lambda: os.unlink(name())])
        os.kill(os.getpid(), signal.SIGTERM) if rng.random() < 0.3 else os._exit(3)
    os.waitpid(child, 0)


def step(choices):
    try:
        rng.choice(choices)()
    except OSError:
        pass


for _ in range(300):
    step([write, write, hold, use_held, use_held, mapped, redirected, connect, in_child,
          lambda: open(name(), "rb").close(), lambda: os.mkdir(name()), lambda: os.mkdir(name()),
          lambda: os.rmdir(name()), lambda: os.unlink(name()), lambda: os.unlink(name()),
          lambda: os.rename(name(), name()), lambda: os.link(name(), name()),
          lambda: os.symlink(name(), name()), lambda: os.truncate(name(), rng.randrange(50)),
          lambda: os.chmod(name(), rng.choice([0o700, 0o755])), lambda: os.utime(name(), (1, 2))])
