"""Serves "certwright bridge", which runs an operation and asks for modules to be run on hosts.

The two talk in lines of JSON, which internal/controller/cli/plugin describes. The lines hold secrets
and are never logged.
"""

from __future__ import annotations

import json
import os
import selectors
import subprocess
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, Any

from ansible import constants, context
from ansible.errors import AnsibleConnectionFailure, AnsibleError

from . import binaries
from .launcher import Launcher

_WAKE_SECONDS = 0.2


def run(
    job: Callable[[dict[str, Any]], dict[str, Any]],
    connect: Callable[[str], Launcher],
    progress: Callable[[str], None] = lambda _: None,
) -> dict[str, Any]:
    """Run a job, which is made from the variables that the binary wants, and return the task's result."""
    command = [str(binaries.find(binaries.MAIN, binaries.native())), "bridge"]
    # Leaving the block closes the binary's input, at which it stops: also on Ctrl-C.
    with tempfile.TemporaryFile() as log:
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log) as process:
            assert process.stdin and process.stdout
            server = _Server(connect, process.stdin)
            for line in _lines(process.stdout):
                message = json.loads(line)
                if "wants" in message:
                    forks = context.CLIARGS.get("forks") or constants.DEFAULT_FORKS
                    server.send({**job(message["wants"]), "forks": forks})
                elif "call" in message:
                    server.start(message["call"])
                elif "progress" in message:
                    progress(message["progress"])
                else:
                    server.close()
                    return dict(message["result"])
        log.seek(0)
        said = log.read(4000).decode(errors="replace").strip()
    raise AnsibleError(f"certwright stopped with status {process.returncode} before it had a result: {said}")


def _lines(pipe: IO[bytes]) -> Iterator[bytes]:
    """Yield the lines of a pipe for as long as the playbook lives.

    A plain read could sleep through Ctrl-C: the kernel may hand a signal to a call's
    thread, and Python runs its handler only when this one wakes.
    """
    playbook = os.getppid()
    parts: list[bytes] = []
    with selectors.DefaultSelector() as selector:
        selector.register(pipe, selectors.EVENT_READ)
        while os.getppid() == playbook:
            if not selector.select(_WAKE_SECONDS):
                continue
            if not (chunk := os.read(pipe.fileno(), 1 << 16)):
                return
            *ends, rest = chunk.split(b"\n")
            for end in ends:
                yield b"".join([*parts, end])
                parts.clear()
            parts.append(rest)
    raise AnsibleError("the playbook has ended, so certwright stopped")


class _Server:
    def __init__(self, connect: Callable[[str], Launcher], pipe: IO[bytes]) -> None:
        self._connect = connect
        self._pipe = pipe
        self._writing = threading.Lock()
        self._idle: dict[str, list[Launcher]] = defaultdict(list)

    def start(self, call: dict[str, Any]) -> None:
        """Start a call in a thread. The binary never has more than forks of them open."""
        idle = self._idle[call["host"]]
        try:
            # Templating is not safe in threads, so connections are set up in this one.
            launcher = idle.pop() if idle else self._connect(call["host"])
        except Exception as error:  # One host's bad settings must not stop the others.
            self.send({"id": call["id"], "error": f"cannot set up its connection: {_text(error)}"})
            return
        threading.Thread(target=self._call, args=(launcher, call, idle), daemon=True).start()

    def close(self) -> None:
        for launchers in list(self._idle.values()):
            for launcher in launchers:
                with suppress(AnsibleError, OSError):
                    launcher.close()

    def _call(self, launcher: Launcher, call: dict[str, Any], idle: list[Launcher]) -> None:
        reply = {"id": call["id"]}
        try:
            reply["output"] = launcher.call(call["module"], call["args"].encode())
            idle.append(launcher)
        except Exception as error:  # The binary waits for a reply, whatever went wrong.
            reply.update(error=_text(error), unreachable=isinstance(error, AnsibleConnectionFailure))
        self.send(reply)

    def send(self, message: dict[str, Any]) -> None:
        line = json.dumps(message).encode() + b"\n"
        # If the binary has gone, the reading side reports it.
        with self._writing, suppress(OSError, ValueError):
            self._pipe.write(line)
            self._pipe.flush()


def _text(error: Exception) -> str:
    return str(error).strip() or type(error).__name__
