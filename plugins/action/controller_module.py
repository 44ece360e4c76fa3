"""Runs a module that has a binary of its own, which never leaves the controller."""

from __future__ import annotations

import json
from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils import binaries, launcher, values


class ActionModule(ActionBase):
    """The action of every module that meta/runtime.yml routes here."""

    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        module, args = values.module_call(self._task)
        binary = binaries.find(f"{binaries.MAIN}-{module.replace('_', '-')}", binaries.native())
        output = launcher.run_here(binary, module, args, launcher.environment(self), self._loader.get_basedir())
        return dict(json.loads(output))
