"""Turns Ansible's values into plain JSON, without ever quoting one in an error."""

from __future__ import annotations

import datetime
import hashlib
import json
import math
import os
import pwd
import re
import socket
from collections.abc import Mapping, Set
from typing import Any

from ansible.errors import AnsibleError

from . import compat

_UNDEFINED = re.compile(r"'[\w.]+' is undefined|has no attribute '[\w.-]+'")
_FACT = re.compile(
    r"ansible_facts|'(ansible_)?(default_ipv[46]|all_ipv[46]_addresses|fqdn|nodename)'"
    r"|'ansible_(?!host'|user|port|ssh_|become|connection|password|private_key|python_int)"
)
_NO_FACTS = (
    "; the collection's playbooks gather no facts, so put the value in the inventory, "
    "or run the role from a play of your own that gathers them for every host"
)


class UnresolvedError(AnsibleError):
    """A variable is set, but has no usable value."""

    def __init__(self, name: str, why: str) -> None:
        super().__init__(f"variable {name}: {why}")
        self.why = why


def plain(value: Any) -> Any:
    """Return a value with dates as text, and vaulted or tagged strings as ordinary ones."""
    if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple, range, Set)):
        return [plain(item) for item in value]
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return str(value)


def is_result(value: Any) -> bool:
    """Say whether a variable is a task's registered result."""
    return isinstance(value, dict) and "changed" in value


def resolve(templar: Any, variables: Mapping[str, Any], name: str) -> Any:
    """Return a variable's plain value, or None if it is unset or omitted."""
    if name not in variables:
        return None
    try:
        return plain(compat.template(templar, variables[name]))
    except Exception as error:  # A filter may raise anything.
        # Ansible's own message quotes the template, which may be a password with a brace in it.
        if undefined := _UNDEFINED.search(str(error)):
            why = f"its template needs something that is not set ({undefined[0]})"
            if _FACT.search(f"{undefined[0]} {variables[name]}") and not variables.get("module_setup"):
                why += _NO_FACTS
        elif re.search("vault|decrypt", str(error), re.IGNORECASE):
            why = "it cannot be decrypted; give the right vault password"
        else:
            why = "its template fails; correct it or, if it is meant as plain text, tag it !unsafe"
    raise UnresolvedError(name, why)


def origin(task: Any, variables: Mapping[str, Any]) -> dict[str, str]:
    """Return what the ledger is to know of who runs a task, and why."""
    templar = compat.templar_for(task._loader, variables)

    def first(*names: str) -> str:
        return next((str(value) for name in names if (value := resolve(templar, variables, name)) is not None), "")

    try:
        user = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # A container's user may have no name.
        user = str(os.getuid())
    return {
        "user": user,
        "sudoer": os.environ.get("SUDO_USER", ""),
        "machine": socket.gethostname(),
        "job": first("awx_job_id", "tower_job_id"),
        "launcher": first("awx_user_name", "tower_user_name"),
        "reason": first("pki_reason"),
        # All but the last group of a task's ID is the same throughout one ansible-playbook process.
        "run": hashlib.sha256(str(task._uuid).rpartition("-")[0].encode()).hexdigest()[:12],
    }


def module_call(task: Any, variables: Mapping[str, Any] | None = None) -> tuple[str, bytes]:
    """Return the short name of a task's module, and its arguments as JSON. The variables are the task's own."""
    args = plain(task.args)
    args.update(_ansible_check_mode=bool(task.check_mode), _ansible_diff=bool(task.diff))
    args.update(_ansible_certwright_origin=origin(task, variables or {}))
    args.update(_ansible_certwright_registered=bool(task.register))
    return str(task.action).rpartition(".")[2], json.dumps(args).encode()
