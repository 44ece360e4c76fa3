"""Runs cert_deploy on the controller, from where it calls the CA host and the member."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ansible.errors import AnsibleActionFail

from ..plugin_utils import values
from . import host_module


def _foreseen(variables: Mapping[str, Any], src: str) -> Iterator[Any]:
    """Yield what the tasks with a registered result have said of a tarball, and of the folder beside it."""
    for value in filter(values.is_result, variables.values()):
        items = value.get("results")
        for result in items if isinstance(items, list) else [value]:
            changes = result.get("changes") if isinstance(result, dict) else None
            for change in changes if isinstance(changes, list) else []:
                if isinstance(change, dict) and str(change.get("path")).startswith(src.removesuffix(".tgz")):
                    yield values.plain(change)


class ActionModule(host_module.ActionModule):
    """The action of certwright.kube.cert_deploy."""

    def call(self, variables: dict[str, Any]) -> dict[str, Any]:
        own = str(variables["inventory_hostname"])
        member = str(self._task.delegate_to or own)
        ca_host = str(self._task.args.get("ca_host") or member)
        if member != own and member == self._task.args.get("ca_host"):
            raise AnsibleActionFail(
                f"cert_deploy reaches ca_host by itself. With delegate_to, the files of {own} would go to {member}. "
                "Remove delegate_to or, if that is meant, leave out ca_host"
            )
        task: dict[str, Any] = {"host": member, "args": values.module_call(self._task)[1].decode()}
        task["notifies"] = bool(self._task.notify)
        if self._task.check_mode and (src := self._task.args.get("src")):
            task["foreseen"] = list(_foreseen(variables, str(src)))
        return self.call_hosts(variables, task, [member, ca_host], {member: self.launcher(variables)})
