"""Runs an operation over the whole inventory, once for each batch of hosts."""

from __future__ import annotations

import io
import sys
from typing import Any

from ansible import constants
from ansible.errors import AnsibleActionFail
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..plugin_utils import bridge
from ..plugin_utils.hosts import Hosts

_CALLBACKS_FOR_PEOPLE = ("default", "minimal", "yaml", "debug", "awx_display")

# Ansible flushes a pipe or a file only between tasks, which would hold back the steps of a
# long one. It loads this file in the process that prints, before the task starts.
if isinstance(sys.stdout, io.TextIOWrapper):
    sys.stdout.reconfigure(line_buffering=True)


def _show(text: str) -> None:
    # The output of other callbacks, such as json, is read by programs.
    callback = constants.DEFAULT_STDOUT_CALLBACK.rpartition(".")[2]
    Display().display(text, stderr=callback not in _CALLBACKS_FOR_PEOPLE)


class ActionModule(ActionBase):
    """The action certwright.kube.cluster_pki."""

    _VALID_ARGS = frozenset({"operation"})
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        if not self._task.run_once:
            raise AnsibleActionFail("cluster_pki works on all hosts at once; give its task run_once: true")
        if self._task.delegate_to:
            raise AnsibleActionFail("cluster_pki reaches every host itself; remove delegate_to, and set pki_ca_host")
        variables = task_vars or {}
        batch, everyone = variables.get("ansible_play_batch", []), variables.get("ansible_play_hosts", [])
        job = {
            "operation": str(self._task.args.get("operation", "site")),
            "check": bool(self._task.check_mode),
            "diff": bool(self._task.diff),
            "sources": [str(source) for source in variables.get("ansible_inventory_sources") or ()],
            "batched": len(batch) < len(everyone),
            "later": batch[:1] != everyone[:1],
        }
        show = (lambda _: None) if self._task.no_log else _show
        hosts = Hosts(self, variables)
        result = bridge.run(
            lambda wants: {**job, **hosts.everyone(wants), "selected": hosts.selected()}, hosts.launcher, show
        )
        if lines := result.pop("show", None):
            show("\n".join(lines))
        return result
