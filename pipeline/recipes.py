"""Starting a project from a recipe."""

import io
from collections.abc import Sequence
from pathlib import Path

from ruamel.yaml import YAML

from .. import configs
from ..debate.errors import MootError
from ..workspace.config import apply_override, load_config
from ..workspace.files import write_text

FOLDER = Path(configs.__file__).parent
RECORDING = FOLDER / "drug-labels.jsonl"


def write_recipe(name: str, path: Path, overrides: Sequence[str] = ()) -> None:
    names = sorted(recipe.stem for recipe in FOLDER.glob("*.yaml"))
    if name not in names:
        raise MootError(f"there is no recipe '{name}'; use one of: {', '.join(names)}")
    if path.exists():
        raise MootError(f"{path}: exists already, and is never overwritten; edit it, or name another file with -c")
    recipe = FOLDER / f"{name}.yaml"
    text = recipe.read_text(encoding="utf-8")
    if overrides:
        load_config(recipe, overrides)
        yaml, changed = YAML(), io.StringIO()
        data = yaml.load(text)
        for override in overrides:
            apply_override(data, override)
        yaml.dump(data, changed)
        text = changed.getvalue()
    if name == "demo" and not path.with_name(RECORDING.name).exists():
        write_text(path.with_name(RECORDING.name), RECORDING.read_text(encoding="utf-8"))
    write_text(path, text)
