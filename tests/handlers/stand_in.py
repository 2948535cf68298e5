"""Plays an agent's client. Its nth start follows the nth entry of script.json, or the last."""

import json
import os
import sys
import time

with open("script.json") as file:
    script = json.load(file)
call = {"argv": [os.path.basename(sys.argv[0]), *sys.argv[1:]], "prompt": sys.stdin.read()}
call["env"] = dict(os.environ)
if "--output-schema" in sys.argv[:-1]:
    path = sys.argv[sys.argv.index("--output-schema") + 1]
    if os.path.exists(path):
        with open(path) as file:
            call["schema"] = json.load(file)
with open("calls", "a+") as calls:
    calls.seek(0)
    play = script[min(len(calls.readlines()), len(script) - 1)]
    print(json.dumps(call), file=calls)

for name, text in play.get("files", {}).items():
    path = os.path.expandvars(name)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "a") as file:
        file.write(text)
for _ in range(play.get("giant_line_mib", 0)):
    sys.stdout.write("x" * (1 << 20))
sys.stderr.write(play.get("stderr", ""))
sys.stdout.buffer.write(play.get("stdout", "").encode())
sys.stdout.flush()
if play.get("hangs"):
    time.sleep(600)
sys.exit(play.get("exit_code", 0))
