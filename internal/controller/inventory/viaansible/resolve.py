"""Writes the inventory, with each host's variables resolved, to the command line's pipe."""

from __future__ import annotations

import importlib
import json
import sys
from pathlib import Path
from typing import Any

from ansible.plugins.action import ActionBase

FOLDER = Path(__file__).parent


class ActionModule(ActionBase):
    """The one task that --via-ansible runs."""

    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        sys.path.insert(0, str(FOLDER))
        hosts = importlib.import_module("plugin_utils.hosts").Hosts(self, task_vars or {})
        wants = json.loads((FOLDER / "wants.json").read_text(encoding="utf-8"))
        (FOLDER / "answer").write_text(json.dumps(hosts.everyone(wants)), encoding="utf-8")
        return {}
