"""Sees every inventory host as a task on that host would: its variables and its connection."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from typing import Any

from ansible import constants
from ansible.errors import AnsibleActionFail
from ansible.plugins.action import ActionBase

from . import compat, values
from .launcher import CACHE_VARIABLE, Launcher, environment

# Ansible would copy these lists for every host, which takes time and memory by the square.
_PLAY_LISTS = ("ansible_play_hosts_all", "ansible_play_hosts", "ansible_play_batch", "play_hosts")

# The plugins' options that keywords, the command line or ansible.cfg can set, and the
# variables by which the direct transport knows them.
_SSH_OPTIONS = {
    "remote_user": "ansible_user",
    "port": "ansible_port",
    "private_key_file": "ansible_private_key_file",
    "password": "ansible_password",
    "ssh_args": "ansible_ssh_args",
    "ssh_common_args": "ansible_ssh_common_args",
    "ssh_extra_args": "ansible_ssh_extra_args",
    "ssh_executable": "ansible_ssh_executable",
    "timeout": "ansible_timeout",
}
_BECOME_OPTIONS = {
    "become_user": "ansible_become_user",
    "become_pass": "ansible_become_password",
    "become_exe": "ansible_become_exe",
    "become_flags": "ansible_become_flags",
}


class _HostAction(ActionBase):
    """Lends ActionBase's ways of running a command to a host other than the task's."""

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        raise NotImplementedError


class Hosts:
    """The inventory, from within a task."""

    def __init__(self, action: Any, task_vars: dict[str, Any]) -> None:
        self._action = action
        self._task = action._task
        if self._task.delegate_to:
            # It would lead every connection to its delegate.
            self._task = compat.copy_of(self._task)
            self._task.delegate_to = None
        self._task_vars = task_vars
        self._manager = compat.variable_manager()
        self._inventory = self._manager._inventory
        self._templars: dict[str, Any] = {}

    def everyone(self, wants: dict[str, Any]) -> dict[str, Any]:
        """Return all groups and all hosts, whatever --limit says, and localhost."""
        for group in wants["groups"]:
            self._imply(group["name"], group["from"])
        groups = dict(self._inventory.get_groups_dict())
        return {"groups": groups, "hosts": self.some([*groups["all"], "localhost"], wants)}

    def some(self, names: Iterable[str], wants: dict[str, Any]) -> dict[str, Any]:
        """Return, for each of some hosts, the variables that the binary wants."""
        return {name: self._describe(name, wants) for name in dict.fromkeys(names)}

    def selected(self) -> list[str]:
        """Return the hosts that may change. Ansible judged "when" for the first one only."""
        return [
            name
            for name in compat.hosts_at(self._task)
            if not self._task.when or compat.condition_holds(self._task, self._templar(name))
        ]

    def launcher(self, name: str) -> Launcher:
        """Return a launcher with a connection of its own to a host."""
        action, templar = self._action_on(name), self._templar(name)
        _drop_default_compression(action._connection)
        return Launcher(action, values.resolve(templar, templar.available_variables, CACHE_VARIABLE))

    def _imply(self, name: str, sources: Collection[str]) -> None:
        """Put the hosts of some groups in another, as group_by would. It lasts only for this task's process."""
        groups = self._inventory.get_groups_dict()
        missing = dict.fromkeys(host for source in sources for host in groups.get(source, ()))
        for host in groups.get(name, ()):
            missing.pop(host, None)
        if missing:
            self._inventory.add_group(name)
            for host in missing:
                self._inventory.add_host(host, name)
            self._inventory.reconcile_inventory()

    def _describe(self, name: str, wants: dict[str, Any]) -> dict[str, Any]:
        found, ours = self._templar(name).available_variables, re.compile(wants["pattern"])
        # A registered result can be large, and is no setting.
        matching = [key for key in found if ours.match(key) and not values.is_result(found[key])]
        host: dict[str, Any] = {"vars": {}, "unresolved": {}}
        self._resolve(name, [*wants["variables"], *matching], host)
        if (direct := wants.get("direct")) and host["vars"].get("pki_transport") == "direct":
            self._resolve(name, direct, host)
            if not any(variable in host["unresolved"] for variable in direct):
                try:
                    host["vars"].update(self._settings_outside_variables(name))
                except Exception:  # It matters only if this host is called.
                    why = "Ansible cannot set it up; try ansible -m ping on this host"
                    host["unresolved"]["ansible_connection"] = why
        return host

    def _resolve(self, name: str, variables: Collection[str], host: dict[str, Any]) -> None:
        templar = self._templar(name)
        for variable in variables:
            try:
                if (value := values.resolve(templar, templar.available_variables, variable)) is not None:
                    host["vars"][variable] = value
            except values.UnresolvedError as error:
                host["unresolved"][variable] = error.why

    def _action_on(self, name: str) -> Any:
        templar = self._templar(name)
        task, connection, context = compat.connect(self._task, self._host(name), templar)
        return _HostAction(task, connection, context, self._action._loader, templar, None)

    def _host(self, name: str) -> Any:
        if (host := self._inventory.get_host(name)) is None:
            raise AnsibleActionFail(f"{name} is not in the inventory; name hosts as the inventory does")
        return host

    def _templar(self, name: str) -> Any:
        if name not in self._templars:
            play, host = compat.play_of(self._task), self._host(name)
            variables = self._manager.get_vars(play=play, host=host, task=self._task, _hosts=[name], _hosts_all=[name])
            variables.update({key: self._task_vars[key] for key in _PLAY_LISTS if key in self._task_vars})
            self._templars[name] = compat.templar_for(self._action._loader, variables)
        return self._templars[name]

    def _settings_outside_variables(self, name: str) -> dict[str, Any]:
        action, templar = self._action_on(name), self._templar(name)
        connection = action._connection
        settings = {
            "ansible_connection": connection.transport,
            "ansible_become": bool(connection.become),
            "certwright_environment": environment(action),
        }
        if connection.transport == "ssh":
            settings.update(_configured("connection", connection, _SSH_OPTIONS, templar.available_variables))
        if connection.become:
            settings["ansible_become_method"] = connection.become.name
            settings.update(_configured("become", connection.become, _BECOME_OPTIONS, templar.available_variables))
        return settings


def _drop_default_compression(connection: Any) -> None:
    """Keep ssh from compressing the binary a second time, which is half the cost of an upload."""
    if connection.transport != "ssh":
        return
    default = constants.config.get_configuration_definitions("connection", connection._load_name)["ssh_args"]["default"]
    if connection.get_option("ssh_args") == default:
        connection.set_option("ssh_args", default.removeprefix("-C "))


def _configured(kind: str, plugin: Any, options: dict[str, str], variables: dict[str, Any]) -> dict[str, Any]:
    """Return those of a plugin's options that are neither its default nor from a variable."""
    definitions = constants.config.get_configuration_definitions(kind, plugin._load_name)
    settings = {}
    for option, variable in options.items():
        definition = definitions.get(option)
        if definition is None or any(alias["name"] in variables for alias in definition.get("vars", ())):
            continue
        if (value := plugin.get_option(option)) not in (None, "", definition.get("default")):
            settings[variable] = values.plain(value)
    return settings
