"""All that depends on the version of ansible-core (2.14 to 2.21), or on its task executor.

Ansible has no public way to open a connection to another host from within a task. The
executor's own methods are called here, so that no rule of precedence is written twice.
"""

from __future__ import annotations

import inspect
import multiprocessing
from collections.abc import Iterator, Mapping
from typing import Any

from ansible import errors
from ansible.executor.task_executor import TaskExecutor
from ansible.plugins import action as actions
from ansible.template import Templar

# Up to 2.18 "omit" is a magic string; since then it is an exception.
_OMITTED: Any = getattr(errors, "AnsibleValueOmittedError", ())

_CONNECTION_KEYWORDS = (
    "connection",
    "port",
    "remote_user",
    "become",
    "become_method",
    "become_user",
    "become_flags",
    "become_exe",
)


def template(templar: Any, value: Any) -> Any:
    """Template a value. One that is omitted gives None."""
    try:
        value = templar.template(value)
    except _OMITTED:
        return None
    return None if isinstance(value, str) and value.startswith("__omit_place_holder__") else value


def templar_for(loader: Any, variables: Mapping[str, Any]) -> Any:
    """Return a templar that sees only these variables."""
    return Templar(loader=loader, variables=variables)


def variable_manager() -> Any:
    """Return the running playbook's variable manager."""
    return _worker()._variable_manager


def play_of(task: Any) -> Any:
    """Return the play that a task belongs to."""
    while task._parent is not None:
        task = task._parent
    return task._play


def copy_of(task: Any) -> Any:
    """Return a copy of a task, in the same place of its play."""
    copy = task.copy(exclude_parent=True, exclude_tasks=True)
    copy._parent = task._parent
    return copy


def hosts_at(task: Any) -> list[str]:
    """Return the hosts of the batch that have come to a task.

    Others may have been left out of an include, or be outside a rescue. Ansible has no
    interface that says so: ansible_play_batch lists them too, and they would be changed
    unasked. But the worker was forked from the strategy, and has its stack.
    """
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_globals["__name__"].endswith("linear") and "host_tasks" in frame.f_locals:
            return [host.name for host, its in frame.f_locals["host_tasks"] if its and its._uuid == task._uuid]
        frame = frame.f_back
    raise errors.AnsibleActionFail(
        f"certwright's roles work on all hosts at once, so they cannot run under strategy: {play_of(task).strategy}; "
        "nothing is changed. Put the role in a play of its own with strategy: linear"
    )


def condition_holds(task: Any, templar: Any) -> bool:
    """Say whether a task's "when" holds for the templar's host."""
    if hasattr(templar, "evaluate_conditional"):
        return all(templar.evaluate_conditional(condition) for condition in task.when)
    return bool(task.evaluate_conditional(templar, templar.available_variables))


def as_set_fact(action: Any, facts: Mapping[str, Any]) -> dict[str, Any]:
    """Set facts as a cacheable set_fact does, and return their part of the task's result.

    Other tasks' facts become variables only by injection, which is deprecated. Up to 2.20,
    Ansible tells the two kinds apart by the action that the finished task reports.
    """
    if layers := getattr(actions, "VariableLayer", None):
        action.register_host_variables(dict(facts), layers.CACHEABLE_FACT)
        action.register_host_variables(dict(facts), layers.EPHEMERAL_FACT)
        return {"ansible_facts": dict(facts)}
    action._task.action = "ansible.builtin.set_fact"
    return {"ansible_facts": dict(facts), "_ansible_facts_cacheable": True}


class _Executor(TaskExecutor):
    """An executor whose task can be set. Since 2.21, Ansible's own always has the running task."""

    _task: Any = None


def connect(task: Any, host: Any, templar: Any) -> tuple[Any, Any, Any]:
    """Return the task, connection and play context that a host would get. Nothing is opened yet."""
    variables = dict(templar.available_variables)
    task = _task_for_host(task, templar)
    given = {"host": host, "task": task, "job_vars": variables}
    executor = _Executor(
        **{
            name: given[name] if name in given else getattr(_worker(), f"_{name}")
            for name in inspect.signature(TaskExecutor).parameters
        }
    )
    executor._task = task
    engine = getattr(templar, "_engine", templar)
    context = executor._play_context.set_task_and_variable_override(task=task, variables=variables, templar=engine)
    context.post_validate(templar=engine)
    context.remote_addr = context.remote_addr or host.address
    executor._play_context = context
    name = template(templar, variables.get("ansible_connection")) or task.connection
    executor._connection = executor._get_connection(variables, engine, name)
    executor._set_connection_options(variables, engine)
    return task, executor._connection, context


def _worker() -> Any:
    # A task runs in a worker process, which keeps what it was given before any templating.
    return multiprocessing.current_process()


def _task_for_host(task: Any, templar: Any) -> Any:
    """Copy a task, whose keywords were templated for the batch's first host, for another host."""
    copy = copy_of(task)
    for keyword in _CONNECTION_KEYWORDS:
        written = next(_as_written(task, keyword), None)
        if isinstance(written, str) and "{" in written:
            value = template(templar, written)
            if value is not None:
                value = task.get_validated_value(keyword, task.fattributes[keyword], value, templar)
            setattr(copy, keyword, value)
    layers = reversed(list(_as_written(task, "environment")))
    environment = [item for layer in layers for item in (layer if isinstance(layer, list) else [layer])]
    copy.environment = [template(templar, item) for item in environment]
    return copy


def _as_written(task: Any, keyword: str) -> Iterator[Any]:
    """Yield the values that a task and what surrounds it give a keyword, innermost first."""
    node = task
    while node is not None:
        source = getattr(node, "_ds", None)
        # The keywords of a dynamic include are not passed on to what it includes.
        if isinstance(source, Mapping) and keyword in source and getattr(node, "statically_loaded", True):
            yield source[keyword]
        node = node._parent
    for owner in (task._role, *reversed(task.get_dep_chain() or []), play_of(task)):
        if isinstance(value := getattr(owner, f"_{keyword}", None), (str, int, list, Mapping)):
            yield value
