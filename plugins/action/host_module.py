"""Runs one of the collection's modules on the task's host."""

from __future__ import annotations

import json
from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils import binaries, bridge, compat, values
from ..plugin_utils.hosts import Hosts
from ..plugin_utils.launcher import CACHE_VARIABLE, Launcher


class ActionModule(ActionBase):
    """The action of every module that meta/runtime.yml routes here."""

    BINARY = binaries.MAIN

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return self.call(task_vars or {})

    def call(self, variables: dict[str, Any]) -> dict[str, Any]:
        """Run the module, and return its result."""
        module, args = values.module_call(self._task, variables)
        return dict(json.loads(self.launcher(variables).call(module, args, self.BINARY)))

    def call_hosts(
        self, variables: dict[str, Any], task: dict[str, Any], names: list[str], connected: dict[str, Launcher]
    ) -> dict[str, Any]:
        """Have the controller's binary do a task on a few hosts, at a cost that does not grow with the inventory.

        Task is what internal/controller/cli/plugin describes. Connected has what Ansible has set up already.
        """
        hosts = Hosts(self, variables)
        return bridge.run(
            lambda wants: {"task": task, "hosts": hosts.some(names, wants)},
            lambda name: connected.pop(name, None) or hosts.launcher(name),
        )

    def launcher(self, variables: dict[str, Any]) -> Launcher:
        """Return a launcher on the connection that Ansible has set up for the task."""
        if self._task.delegate_to:
            variables = variables["ansible_delegated_vars"][self._task.delegate_to]
        return Launcher(self, values.resolve(compat.templar_for(self._loader, variables), variables, CACHE_VARIABLE))
