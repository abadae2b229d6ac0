import datetime
import threading
import time

start = time.perf_counter()
time.sleep(0.02)
threading.Event().wait(0.02)
print(datetime.datetime.now(), time.monotonic_ns(), time.perf_counter() - start, time.process_time())
