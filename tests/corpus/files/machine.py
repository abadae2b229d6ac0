import os
import pathlib
import shutil

print(os.uname(), os.cpu_count(), os.sched_getaffinity(0), os.getloadavg(), shutil.disk_usage("."))
for path in "/proc/uptime", "/proc/meminfo", "/proc/self/stat", "/sys/devices/system/cpu/online":
    print(pathlib.Path(path).read_text()[:100])
with open("/dev/urandom", "rb") as source:
    print(source.read(8).hex(), os.getpid(), os.getuid())
