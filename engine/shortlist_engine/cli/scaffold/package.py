"""An installable package with one working plugin and its conformance test."""

import re
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from string import Template
from typing import NamedTuple

from shortlist_engine.api import API_VERSION
from shortlist_engine.errors import InvalidInput
from shortlist_engine.registry.instances import RESERVED_NAMES
from shortlist_engine.registry.plugins import PluginRegistry, Role


class Package(NamedTuple):
    folder: Path
    plugin: str
    files: list[str]


def write_package(name: str, role: Role, parent: Path) -> Package:
    """Write the folder `name` in `parent`. Nothing is ever overwritten."""
    if not re.fullmatch(r"[a-z][a-z0-9]*([_-][a-z0-9]+)*", name) or len(name) > 64:
        raise InvalidInput(
            f"{name[:80]!r} cannot name a plugin; use up to 64 small letters, digits and _, as in my_trending"
        )
    plugin = re.sub("^shortlist[_-](?=[a-z])", "", name)
    words = re.split("[_-]", plugin)
    module, folder = "_".join(["shortlist", *words]), parent / name
    if folder.exists():
        raise InvalidInput(f"{folder} already exists; choose another name")
    if plugin in (*RESERVED_NAMES, *PluginRegistry().plugins) or find_spec(module):
        raise InvalidInput(f"the name {plugin!r} is taken; choose another")

    values = {
        "plugin": plugin,
        "module": module,
        "package": module.replace("_", "-"),
        "Class": "".join(map(str.capitalize, [*words, role])),
        "role": role,
        "Role": role.capitalize(),
        "api_version": API_VERSION,
    }
    templates = {
        "pyproject.toml": "pyproject.toml",
        f"{module}/__init__.py": f"{role}.py",
        f"tests/test_{module}.py": "test.py",
    }
    for path, template in templates.items():
        text = files(__package__).joinpath("templates", f"{template}.txt").read_text("utf-8")
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(Template(text).substitute(values), "utf-8")
    return Package(folder, plugin, list(templates))
