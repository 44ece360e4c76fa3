"""Finds the collection's binaries on the controller, and builds them in a checkout."""

from __future__ import annotations

import fcntl
import functools
import gzip
import hashlib
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ansible import constants
from ansible.errors import AnsibleError
from ansible.utils.display import Display

ROOT = Path(__file__).resolve().parents[2]
MAIN = "certwright"
NODE = "certwright-node"
PLATFORMS = ("linux-amd64", "linux-arm64", "darwin-amd64", "darwin-arm64")
_HEAD = 32 << 10


def native() -> str:
    """Return the controller's platform."""
    system = os.uname()
    architecture = {"x86_64": "amd64", "aarch64": "arm64"}.get(system.machine, system.machine)
    return f"{system.sysname.lower()}-{architecture}"


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    # A lock on the folder itself needs no right to write in it.
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _place(name: str, platform: str) -> Path:
    """Return where a binary belongs. On Galaxy, most are in a collection of their platform's."""
    ours, theirs = ROOT / "bin", ROOT.parent / f"kube_{platform.replace('-', '_')}" / "bin"
    with suppress(OSError):
        if (theirs / platform / name).exists() and (theirs / "sources").read_bytes() == (ours / "sources").read_bytes():
            return theirs / platform / name
    return ours / platform / name


@functools.cache
def find(name: str, platform: str) -> Path:
    """Return the path of a binary that matches this copy of the collection."""
    if platform not in PLATFORMS:
        raise AnsibleError(f"certwright runs on {', '.join(PLATFORMS)}, not on {platform[:40]!r}")
    path = _place(name, platform)
    if (ROOT / "go.mod").exists():
        with _locked(ROOT):
            if not path.exists():
                Display().display(f"Building {name} for {platform}; this happens once.", stderr=True)
            build = subprocess.run(
                ["/bin/sh", str(ROOT / "scripts" / "build.sh"), name, platform],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                check=False,
            )
        if build.returncode != 0:
            raise AnsibleError(f"cannot build {name}: {build.stderr.strip()[-2000:]}")
    if name == NODE and not path.exists():
        # A release has none for macOS, where no cluster runs. The whole binary can do its work.
        return find(MAIN, platform)
    if not os.access(path, os.X_OK):
        raise AnsibleError(
            f"{path} is missing or may not be run; install a release of certwright.kube that has it, "
            "with the collections that it depends on, in one place and of one version"
        )
    return path


@functools.cache
def build_id() -> str:
    """Return this build's name in the hosts' caches, as internal/sys/launch computes it."""
    with find(MAIN, native()).open("rb") as binary:
        return hashlib.sha256(binary.read(_HEAD)).hexdigest()[:16]


def upload(name: str, platform: str, encoding: str) -> tuple[bytes, int]:
    """Return a host's binary as it travels, and its size once unpacked."""
    # All of a run's workers share this folder, which Ansible removes at the end.
    folder = Path(constants.DEFAULT_LOCAL_TMP)
    packed = folder / f"{name}-{build_id()}-{platform}.gz"
    # Many hosts ask at once. The first does the work, and the others wait for it.
    with _locked(folder):
        path = find(name, platform)
        if encoding == "gzip" and not packed.exists():
            partial = packed.with_suffix(".partial")
            partial.write_bytes(gzip.compress(path.read_bytes(), compresslevel=2))
            partial.rename(packed)
    return (packed if encoding == "gzip" else path).read_bytes(), path.stat().st_size
