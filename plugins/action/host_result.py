"""Makes a host's part of a cluster_pki result that host's own, so that the recap is right."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ansible.errors import AnsibleActionFail
from ansible.plugins.action import ActionBase

from ..plugin_utils import compat


class ActionModule(ActionBase):
    """The action certwright.kube.host_result."""

    _VALID_ARGS = frozenset({"of"})
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        variables = task_vars or {}
        # The option names the variable: templating it would walk all hosts' results for each host.
        name = str(self._task.args.get("of"))
        run = variables.get(name)
        if not isinstance(run, Mapping):
            raise AnsibleActionFail("option of must name the variable that a cluster_pki task registered")
        if run.get("skipped"):
            raise AnsibleActionFail(
                "cluster_pki was skipped, because Ansible judges its condition on the batch's first host; "
                "choose the hosts with the play's hosts or with --limit"
            )
        if "hosts" not in run:
            return {"failed": True, "msg": "the operation failed; see the cluster_pki task"}
        result = dict(run["hosts"].get(variables["inventory_hostname"], {"changed": False, "changes": []}))
        if (facts := result.pop("facts", None)) and not (result.get("failed") or result.get("unreachable")):
            result.update(compat.as_set_fact(self, facts))
        return result
