import os
import tempfile
import zipfile

with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile("all.zip", "w") as archive:
    for name in os.listdir("."):
        print(name, os.stat(name).st_ino, os.stat(name).st_mtime_ns)
        if name.endswith(".py"):
            archive.write(name)
    print(folder, os.stat(folder).st_ctime_ns, os.listdir("/usr/lib")[:5])
