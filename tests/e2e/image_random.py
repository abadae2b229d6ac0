"""image_random.py SEED FOLDER: writes four layers of random entries and whiteouts, as 0.tar and on."""

import io
import random
import sys
import tarfile

chance = random.Random(int(sys.argv[1]))


def add(archive, name, kind, text=""):
    info = tarfile.TarInfo(name)
    info.type, info.mode = kind, chance.choice([0o755, 0o750, 0o700])
    info.size, info.linkname = (len(text), "") if kind == tarfile.REGTYPE else (0, text)
    archive.addfile(info, io.BytesIO(text.encode()))


def fill(archive, folder, depth):
    if depth and chance.random() < 0.2:
        add(archive, folder + ".wh..wh..opq", tarfile.REGTYPE)
    for name in chance.sample("abcde", 3 if depth else 5):
        roll = chance.random()
        if depth < 3 and roll < (0.5 if depth else 0.9):
            add(archive, folder + name, tarfile.DIRTYPE)
            fill(archive, f"{folder}{name}/", depth + 1)
        elif roll < 0.7:
            add(archive, folder + name, tarfile.REGTYPE, "x" * chance.randrange(100))
        elif roll < 0.8:
            add(archive, folder + name, tarfile.SYMTYPE, chance.choice("abcde"))
        else:
            add(archive, f"{folder}.wh.{name}", tarfile.REGTYPE)


for number in range(4):
    with tarfile.open(f"{sys.argv[2]}/{number}.tar", "w") as layer:
        fill(layer, "", 0)
