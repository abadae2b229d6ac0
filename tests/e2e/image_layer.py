"""Writes a tar whose entries are exactly as given: see `layer` in image.bash."""

import io
import sys
import tarfile

with tarfile.open(sys.argv[1], "w", format=tarfile.PAX_FORMAT) as archive:
    for entry in sys.argv[2:]:
        info, text = tarfile.TarInfo(), ""
        if "->" in entry:
            info.name, info.linkname = entry.split("->")
            info.type = tarfile.SYMTYPE
        elif "=>" in entry:
            info.name, info.linkname = entry.split("=>")
            info.type = tarfile.LNKTYPE
        elif "=" in entry:
            info.name, text = entry.split("=")
            info.size = len(text)
        else:
            info.name, info.type, info.mode = entry, tarfile.DIRTYPE, 0o755
        archive.addfile(info, io.BytesIO(text.encode()))
