"""Sends one of the private messages of the OpenShift roles to the task's host."""

from __future__ import annotations

import json
from typing import Any

from ..plugin_utils import values
from . import host_module

_MESSAGES = {
    "ca": "ca.openshift_ca",
    "cert": "ca.openshift_cert",
    "install": "node.openshift_install",
    "survey": "node.openshift_survey",
}


class ActionModule(host_module.ActionModule):
    """The argument step picks the message, and the others are its options."""

    def call(self, variables: dict[str, Any]) -> dict[str, Any]:
        args = json.loads(values.module_call(self._task, variables)[1])
        message = _MESSAGES[args.pop("step")]
        return dict(json.loads(self.launcher(variables).call(message, json.dumps(args).encode())))
