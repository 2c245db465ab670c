"""Find a scenario by name or by path, and call its functions with parameters given as text."""

import ast
import contextlib
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from scmsim import SCM, Study, scenarios
from scmsim.errors import ScmsimError, error_text, require_known, suggestion

Made = TypeVar("Made")


def built_in_names() -> list[str]:
    return [name.replace("_", "-") for name in dir(scenarios)]


class Scenario:
    def __init__(self, reference: str) -> None:
        self._path = Path(reference)
        self.name = self._path.stem
        if reference in built_in_names():
            self.module: ModuleType = getattr(scenarios, reference.replace("-", "_"))
        elif self._path.suffix == ".py":
            self.module = self._imported()
        elif Path(f"{reference}.py").is_file():
            raise ScmsimError(f"Unknown scenario {reference!r}. For the file, give {reference}.py.")
        else:
            raise ScmsimError(
                f"Unknown scenario {reference!r}. {suggestion(reference, built_in_names())} "
                "Or give the path of a .py file."
            )

    def study(self, settings: Sequence[str]) -> Study:
        return self.call("study", Study, parsed(settings))

    def world(self, settings: Sequence[str]) -> SCM:
        if not hasattr(self.module, "world") and hasattr(self.module, "study"):
            return self.study(settings).bandit_of(0).world
        return self.call("world", SCM, parsed(settings))

    def function(self, name: str, kind: type) -> Callable[..., Any]:
        function = getattr(self.module, name, None)
        if not callable(function):
            raise ScmsimError(
                f"{self._path} defines no {name}(). Add one that returns a {kind.__name__}."
            )
        return function  # type: ignore[no-any-return]

    def call(self, name: str, kind: type[Made], arguments: Mapping[str, Any]) -> Made:
        function = self.function(name, kind)
        check_arguments(function, arguments)
        with self._blaming_the_file():
            made = function(**arguments)
        if not isinstance(made, kind):
            raise ScmsimError(
                f"{name}() in {self._path} must return a {kind.__name__}, not {made!r}."
            )
        return made

    def _imported(self) -> ModuleType:
        spec = importlib.util.spec_from_file_location(f"scmsim_scenario_{self.name}", self._path)
        if not self._path.is_file() or not spec:
            raise ScmsimError(f"There is no file {self._path}.")
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        # As when it is run as a script, it can import the files beside it.
        sys.path.insert(0, str(self._path.resolve().parent))
        with self._blaming_the_file():
            # Python's own cache goes by the second and the size, and so can miss a quick edit.
            exec(compile(self._path.read_bytes(), str(self._path), "exec"), vars(module))
        return module

    @contextlib.contextmanager
    def _blaming_the_file(self) -> Iterator[None]:
        try:
            with contextlib.redirect_stdout(sys.stderr):
                yield
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == str(self._path)]
            place = f"{self._path}, line {lines[-1]}" if lines else str(self._path)
            raise ScmsimError(f"{place}: {error_text(error)}") from None


def pairs(settings: Sequence[str]) -> dict[str, str]:
    found = {}
    for setting in settings:
        name, equals, text = (part.strip() for part in setting.partition("="))
        if not equals or name in found:
            raise ScmsimError(f"Write each setting once, as NAME=VALUE. {setting!r} is not so.")
        found[name] = text
    return found


def parsed(settings: Sequence[str]) -> dict[str, Any]:
    return {name: value_of(text) for name, text in pairs(settings).items()}


def value_of(text: str) -> Any:
    """A Python literal if it is one, and otherwise the text itself."""
    try:
        return ast.literal_eval(text.title() if text.lower() in ("true", "false", "none") else text)
    except (ValueError, SyntaxError):
        return text


def check_arguments(function: Callable[..., Any], arguments: Mapping[str, Any]) -> None:
    parameters = inspect.signature(function).parameters
    takes_any = any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values())
    for name, value in arguments.items():
        if not takes_any:
            require_known(name, parameters, "parameter")
        default = parameters[name].default if name in parameters else None
        # "no" would count as true, and 0,04 as a pair of numbers.
        if isinstance(default, bool | int | float) and isinstance(value, str | tuple):
            kind = "true or false" if isinstance(default, bool) else f"a number such as {default}"
            raise ScmsimError(f"The parameter {name} takes {kind}, not {value!r}.")
