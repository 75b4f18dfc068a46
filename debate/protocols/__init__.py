"""The built-in protocols. Each is a package with an `Options` model and a `build(options)` function."""

from collections.abc import Mapping
from importlib import import_module

from pydantic import ValidationError

from ..errors import MootError, explain
from ..protocol import Protocol

NAMES = ("peer-review",)


def load_protocol(name: str, options: Mapping[str, object] | None = None) -> Protocol:
    if name not in NAMES:
        raise MootError(f"protocol: there is no protocol '{name}'; use one of: {', '.join(NAMES)}")
    module = import_module(f".{name.replace('-', '_')}", __name__)
    try:
        return module.build(module.Options.model_validate(options or {}))
    except ValidationError as error:
        raise MootError("\n".join(explain(error, module.Options, "debate."))) from None
