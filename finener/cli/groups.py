"""Options that several commands share, which a command receives as one object."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

Command: TypeAlias = Callable[..., None]


def takes(**groups: Callable[..., Any]) -> Callable[[Command], Command]:
    """Show each function's options in place of the parameter of that name, and pass its result."""

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        added = {name: inspect.signature(build).parameters for name, build in groups.items()}
        parameters = [
            shown.replace(kind=shown.KEYWORD_ONLY)
            for name, own in signature.parameters.items()
            for shown in (added[name].values() if name in added else [own])
        ]

        @functools.wraps(command)
        def run(**given: Any) -> None:
            for name, build in groups.items():
                given[name] = build(**{option: given.pop(option) for option in added[name]})
            command(**given)

        run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate
