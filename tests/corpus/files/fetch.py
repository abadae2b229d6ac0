import urllib.request
import uuid

request = urllib.request.Request("https://api.test/echo", data=uuid.uuid4().hex.encode())
for asked in request, "https://web.test/hello":
    with urllib.request.urlopen(asked) as reply:
        print(reply.status, reply.headers["Date"], reply.read())
