"""Runs one of the collection's modules for members, from the small binary."""

from __future__ import annotations

from ..plugin_utils import binaries
from . import host_module


class ActionModule(host_module.ActionModule):
    """The action of every module that meta/runtime.yml routes here."""

    BINARY = binaries.NODE
