import concurrent.futures
import hashlib
import os

blocks = [os.urandom(100_000) for _ in range(8)]
with concurrent.futures.ThreadPoolExecutor(4) as pool:
    print(*pool.map(lambda block: hashlib.sha256(block).hexdigest(), blocks), sep="\n")
