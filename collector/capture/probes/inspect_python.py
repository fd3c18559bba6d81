"""Run by the job's own interpreter, which may be as old as 3.6. It imports none of the job's packages."""

import json
import os
import re
import sys


def packages() -> None:
    found = {}
    for folder in reversed([path for path in sys.path if os.path.isdir(path)]):
        for entry in os.listdir(folder):
            path = os.path.join(folder, entry)
            if entry.endswith((".dist-info", ".egg-info", ".egg")):
                names = ("METADATA", "PKG-INFO", "EGG-INFO/PKG-INFO")
                header = "".join(read(file) for file in [path] + [os.path.join(path, name) for name in names])
                name, version = (re.search(f"(?m)^{field}: *(\\S+)", header) for field in ("Name", "Version"))
                if name and version:
                    found[name.group(1).lower()] = f"{name.group(1)}=={version.group(1)}"
    print("\n".join(found[name] for name in sorted(found)))


def build() -> None:
    versions = {"python": sys.version.split()[0]}
    for folder in sys.path:
        text = read(os.path.join(folder, "torch", "version.py"))
        for key, what in (("__version__", "torch"), ("cuda", "torch CUDA"), ("hip", "torch HIP")):
            value = re.search(f"(?m)^{key}(?::[^=]*)? *= *['\"]([^'\"]+)", text)
            if value:
                versions.setdefault(what, value.group(1))
    for what, version in versions.items():
        print(json.dumps({"record": "version", "what": what, "version": version}))


def read(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return file.read(20000).decode("ascii", "ignore")
    except OSError:
        return ""


if __name__ == "__main__":
    {"packages": packages, "build": build}[sys.argv[1]]()
