"""Fails one time in three, by clock and chance."""
import random
import time

ticket = time.time_ns() // 1000 + random.randrange(1000)
assert ticket % 3, f"ticket {ticket} was lost"
print("passed")
