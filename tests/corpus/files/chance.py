import random
import secrets
import uuid

print(random.random(), random.sample(range(1000), 5))
print(secrets.token_hex(8), uuid.uuid4(), uuid.uuid1())
print({"apple", "pear", "plum", "fig", "lime", "date"}, hash("text"), id(object()))
