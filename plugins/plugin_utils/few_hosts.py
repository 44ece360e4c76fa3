"""Lets a task for one host call a few others, at a cost that does not grow with the inventory."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from ansible import constants, context
from ansible.errors import AnsibleActionFail

from . import bridge
from .hosts import Hosts
from .launcher import Launcher


class _FewHosts(Hosts):
    def __init__(self, action: Any, task_vars: dict[str, Any], names: list[str], open_: dict[str, Launcher]) -> None:
        super().__init__(action, task_vars)
        self._names = names
        self._open = open_
        # A delegated task would lead every connection to its delegate.
        self._task = action._task.copy(exclude_parent=True, exclude_tasks=True)
        self._task._parent = action._task._parent
        self._task.delegate_to = None
        for name in names:
            if self._inventory.get_host(name) is None:
                raise AnsibleActionFail(f"{name} is not in the inventory; name hosts as the inventory does")

    def groups(self) -> dict[str, list[str]]:
        return {}

    def imply(self, name: str, sources: Collection[str]) -> None:
        pass

    def names(self) -> list[str]:
        return self._names

    def selected(self) -> list[str]:
        return []

    def launcher(self, name: str) -> Launcher:
        return self._open.pop(name, None) or super().launcher(name)


def run(
    action: Any, task_vars: dict[str, Any], task: dict[str, Any], names: list[str], open_: dict[str, Launcher]
) -> dict[str, Any]:
    """Have the controller's binary do a task that calls the named hosts, and return its result.

    Task is what internal/controller/cli/plugin describes. Open_ has the connections that Ansible has set up already.
    """
    job = {"task": task, "forks": context.CLIARGS.get("forks") or constants.DEFAULT_FORKS}
    return bridge.run(_FewHosts(action, task_vars, list(dict.fromkeys(names)), open_), job, lambda _: None)
