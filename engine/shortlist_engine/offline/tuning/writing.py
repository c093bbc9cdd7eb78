"""Adds what a search found to shortlist.toml, and keeps all that is there."""

import tomllib
from pathlib import Path

import tomlkit
from tomlkit.items import InlineTable, Table

from shortlist_engine.config import FILE, load_config
from shortlist_engine.errors import InvalidInput
from shortlist_engine.files import replacing
from shortlist_engine.offline.tuning.study import Finding


def write_settings(directory: Path, finding: Finding) -> None:
    """The file is read afresh, since its owner may have changed it during the search."""
    path, role = directory / FILE, f"{finding.role}s"
    given = getattr(load_config(directory), role).get(finding.name, {})
    settings = {name: value for name, value in finding.settings.items() if name not in given}
    if not settings:
        return
    text = path.read_text("utf-8-sig") if path.exists() else ""
    edited, wanted = _edited(text, role, finding.name, settings), tomllib.loads(text)
    wanted.setdefault(role, {})[finding.name] = given | settings
    if tomllib.loads(edited) != wanted:
        raise InvalidInput(f"{path} cannot be edited safely as it is laid out; add these settings by hand")
    with replacing(path) as file:
        file.write(edited.encode())


def _edited(text: str, role: str, name: str, settings: dict[str, object]) -> str:
    document = tomlkit.parse(text)
    if isinstance(document.get(role), InlineTable):
        document[role].setdefault(name, tomlkit.inline_table())
    elif name not in document.get(role, {}):
        # At the very end: tomlkit would put it among dotted keys, and those after it would fall into it.
        document = tomlkit.parse(f"{text.rstrip()}\n\n[{role}.{name}]\n".lstrip())
    section = document[role][name]
    for key, value in settings.items():
        item = tomlkit.item(value)
        section[key] = item.comment("tuned") if isinstance(section, Table) else item
    return tomlkit.dumps(document)
