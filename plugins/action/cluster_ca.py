"""Runs cluster_ca on the task's host, and asks the members first if it is about to make a CA."""

from __future__ import annotations

from typing import Any

from . import host_module


class ActionModule(host_module.ActionModule):
    """The action of certwright.kube.cluster_ca."""

    def call(self, variables: dict[str, Any]) -> dict[str, Any]:
        result = super().call(variables)
        if not (question := result.get("question")):
            return result
        answer = self.call_hosts(variables, {"question": question}, question["members"], {})
        if answer.get("failed"):
            return answer
        del self._task.args["members"]
        return super().call(variables)
