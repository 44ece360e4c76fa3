"""Runs a module on one host through Ansible's connection, from the host's binary cache.

The host's side is internal/sys/launch/launch.sh. A module's arguments travel on standard
input or in a private file, never on a command line, which Ansible would log.
"""

from __future__ import annotations

import functools
import json
import os
import re
import shlex
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ansible import constants
from ansible.errors import AnsibleError

from . import binaries

CACHE_VARIABLE = "pki_cache_dir"

_MARK = "certwright-launch: "
# A run that is killed between its two commands leaves its file, which a later one removes.
_STAGE = (
    'umask 077; name=${TMPDIR:-/tmp}/certwright-input; for old in "$name".????????; do '
    '[ -O "$old" ] && find "$old" -prune -type f -mmin +10 -exec rm -f {} + 2>/dev/null; done; '
    'file=$(mktemp "$name.XXXXXXXX") || exit; '
    f'if cat >"$file"; then echo "{_MARK}$file"; else rm -f "$file"; fi'
)
_FORCED_TERMINAL = re.compile(r"(^|\s)-[a-zA-Z]*tt|(^|\s)-t\s+-t|requesttty\W+force", re.IGNORECASE)


class Answer(NamedTuple):
    """What a host printed: a module's JSON result, or else a line from the script."""

    result: str = ""
    line: str = ""


@functools.cache
def _script() -> str:
    source = (binaries.ROOT / "internal" / "sys" / "launch" / "launch.sh").read_text(encoding="utf-8")
    lines = (line.strip() for line in source.splitlines())
    return " ".join(line for line in lines if line and not line.startswith("#"))


def _parse(stdout: str, stderr: str) -> Answer:
    """Find the last marked answer. Login scripts print what they like before and after it."""
    for line in reversed(stdout.split("\n")):
        if _MARK not in line:
            continue
        text = line.partition(_MARK)[2].strip()
        if text.startswith("error "):
            raise AnsibleError(text.removeprefix("error "))
        if not text.startswith("result "):
            return Answer(line=text)
        result = text.removeprefix("result ")
        try:
            json.loads(result)
        except ValueError:
            raise AnsibleError(
                "the module's result was cut short, or mixed with other output; "
                "keep the host's login scripts from printing in the background"
            ) from None
        return Answer(result=result)
    said = f"{stderr.strip()[:1000]}\n{stdout.strip()[:1000]}".strip()
    raise AnsibleError(f"the module gave no result; the host said: {said[:1000]!r}")


def environment(action: Any) -> dict[str, str]:
    """Return what the task's environment keyword sets."""
    values: dict[str, Any] = {}
    action._compute_environment_string(values)
    return {str(name): str(value) for name, value in values.items()}


def run_here(binary: Path, module: str, args: bytes, env: dict[str, str], cwd: str) -> str:
    """Run a module on the controller, and return its JSON result."""
    done = subprocess.run(
        [str(binary), "module", module, "-"],
        input=args,
        capture_output=True,
        env={**os.environ, **env, "CERTWRIGHT_FRAME": "1"},
        cwd=cwd,
        check=False,
    )
    return _parse(done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace")).result


class Launcher:
    """Runs modules, one at a time, over the connection of an action plugin.

    All templating happens in the constructor, so that call may run in another thread.
    """

    def __init__(self, action: Any, cache_dir: object) -> None:
        if not isinstance(cache_dir, (str, type(None))):
            raise AnsibleError(f"{CACHE_VARIABLE} must be the path of a folder")
        self._action = action
        self._connection = action._connection
        self._cache_dir = cache_dir or ""
        self._environment = environment(action)
        self._prefix = self._connection._shell.env_prefix(**self._environment)

        # Ansible leaves out a become that would not change the user.
        login, target = action._get_remote_user(), action.get_become_option("become_user")
        self._becomes = bool(self._connection.become) and (
            constants.BECOME_ALLOW_SAME_USER or login != target or not login
        )
        self._has_stdin = self._connection.has_pipelining and not self._forces_terminal()
        self._pipelines = action._is_pipelining_enabled("new")

    def call(self, module: str, args: bytes, binary: str = binaries.MAIN) -> str:
        """Run a module from the binary, or send a message, and return the JSON result."""
        if self._connection.transport == "local" and not self._becomes:
            own = binaries.find(binaries.MAIN, binaries.native())
            return run_here(own, module, args, self._environment, self._action._loader.get_basedir())

        if module.startswith("node."):
            binary = binaries.NODE
        answer = self._step(binary, args, "run", module)
        if answer.line.startswith("missing "):
            _, platform, *encodings = answer.line.split()
            encoding = "gzip" if "gzip" in encodings else "plain"
            data, size = binaries.upload(binary, platform, encoding)
            self._step(binary, data, "install", encoding, str(size))
            answer = self._step(binary, args, "run", module)
        if not answer.result:
            raise AnsibleError(
                "the binary left the host's cache right after its upload; "
                f"set {CACHE_VARIABLE} to a folder that nothing cleans"
            )
        return answer.result

    def close(self) -> None:
        """Close the connection, as Ansible does after a task."""
        self._connection.close()

    def _forces_terminal(self) -> bool:
        """Say whether ssh is told to open a terminal, which would echo its input."""
        return self._connection.transport == "ssh" and any(
            _FORCED_TERMINAL.search(self._connection.get_option(option) or "")
            for option in ("ssh_args", "ssh_common_args", "ssh_extra_args")
        )

    def _step(self, binary: str, data: bytes, *words: str) -> Answer:
        build = f"{binary}-{binaries.build_id()}"

        def command(source: str) -> str:
            argv = ["/bin/sh", "-c", _script(), "certwright", self._cache_dir, build, source, *words]
            return f"{self._prefix} {shlex.join(argv)}".lstrip()

        # Without pipelining, become has a terminal or the password on standard input.
        if self._has_stdin and (self._pipelines or not self._becomes):
            return self._execute(command("-"), in_data=data, sudoable=self._becomes)

        action = self._action
        if self._has_stdin and not action._is_become_unprivileged():
            # Two commands, where Ansible's own way takes five. The script removes the file.
            staged = self._execute(shlex.join(["/bin/sh", "-c", _STAGE]), in_data=data, sudoable=False).line
            try:
                return self._execute(command(staged))
            except BaseException:
                with suppress(AnsibleError):
                    action._low_level_execute_command(shlex.join(["rm", "-f", staged]), sudoable=False)
                raise

        folder = action._make_tmp_path()
        try:
            staged = action._transfer_data(self._connection._shell.join_path(folder, "input"), data)
            if action._is_become_unprivileged():
                action._fixup_perms2([folder, staged], action._get_remote_user())
            return self._execute(command(staged))
        finally:
            action._remove_tmp_path(folder, force=True)

    def _execute(self, command: str, **how: Any) -> Answer:
        done = self._action._low_level_execute_command(command, **how)
        return _parse(done["stdout"], done["stderr"])
