"""Holds the README and the docs against the tree and the program. Prints what does not match.

usage: docs.py SANDTAPE ROOT
"""

import functools
import re
import subprocess
import sys
from pathlib import Path

sandtape, root = sys.argv[1], Path(sys.argv[2])
pages = [root / "README.md", *sorted(root.glob("docs/*.md"))]
FENCE = re.compile(r"^```.*?^```", re.M | re.S)


@functools.cache
def help_of(*words):
    return subprocess.run([sandtape, *words, "--help"], capture_output=True, text=True, check=True).stdout


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def check_links(page, text):
    for target in re.findall(r"\]\(([^):]+)\)", FENCE.sub("", text)):
        name, _, anchor = target.partition("#")
        path = page.parent / name if name else page
        if not path.exists() or (anchor and anchor not in anchors(path)):
            yield f"the link {target} leads nowhere"


def check_commands(text):
    commands = set(re.findall(r"^  ([a-z]+(?: [a-z]+)?)  ", help_of(), re.M))
    for line in re.findall(r"\bsandtape ([a-z][^`|\n#;]*)", text):
        words = line.split(" -- ")[0].split()
        name = next((name for name in (" ".join(words[:2]), words[0]) if name in commands), None)
        for flag in re.findall(r"(?<![\w-])--[a-z][a-z-]*", " ".join(words)) if name else []:
            if flag != "--help" and not re.search(rf"^  (-., )?{flag}\s", help_of(*name.split()), re.M):
                yield f"`sandtape {name}` has no {flag}"


def check_targets(text):
    rules = "".join(path.read_text() for path in [root / "Makefile", *root.glob("*/*.mk"), *root.glob("*/*/*.mk")])
    for target in set(re.findall(r"`(?:sudo )?make ([a-z][a-z-]*)", text)):
        if not re.search(rf"^([a-z -]* )?{target}( [a-z -]*)?:", rules, re.M):
            yield f"there is no `make {target}`"


def check_map(text):
    """Each file that the map names exists, and it names each folder of the program."""
    program = re.search(r"^FOLDERS := (.*)", (root / "Makefile").read_text(), re.M)[1].split()
    sources = [path for folder in program for path in (root / folder).rglob("*")]
    names = set(re.findall(r"`([\w*/.-]+(?:\.[ch]|\.sh|/))`", text))
    for name in names:
        if not (root / name).exists() and not any(path.match(name) for path in sources):
            yield f"{name} does not exist"
    folders = {path.relative_to(root).parts[:-1][:2] for path in sources if path.suffix == ".c"}
    for folder in ("/".join(parts) + "/" for parts in folders):
        if not any(name.startswith(folder) for name in names):
            yield f"{folder} is not on the map"


problems = [f"README.md: {page.name} is not listed" for page in pages[1:]
            if f"(docs/{page.name})" not in pages[0].read_text()]
for page in pages:
    text = page.read_text()
    found = [*check_links(page, text), *check_commands(text), *check_targets(text),
             *(check_map(text) if page.name == "architecture.md" else [])]
    problems += [f"{page.name}: {problem}" for problem in found]
print("\n".join(sorted(problems)))
sys.exit(bool(problems))
