"""Kubernetes' CEL environment on cel-expr-python, which is imported when first needed."""

from functools import cache
from typing import Any

from moorage.api.limits import brief
from moorage.plugins.devices.cel_functions import overloads

_EXTENSIONS = ("bindings", "lists", "optional", "sets", "strings", "two-var-comprehensions")
_MARK = "\uffff"  # not a character, so in no text


class CelUnavailable(Exception):
    """The optional package is not installed."""


class CelError(Exception):
    """An expression does not parse, or has no value."""


class Program:
    """Types are checked as it runs: the API server has checked them, with the real declarations."""

    def __init__(self, expression: str, environment: Any = None) -> None:
        try:
            self._compiled = (environment or _environment()).compile(expression, disable_check=True)
        except RuntimeError as error:
            raise CelError(_plain(str(error))) from None

    def serialized(self) -> bytes:
        return bytes(self._compiled.serialize())

    def run(self, variables: dict[str, Any]) -> Any:
        try:
            result = self._compiled.eval(data=variables)
            failed, value = result.type().name() == "ERROR", result.value()
        except RuntimeError as error:
            raise CelError(_plain(str(error))) from None
        if failed:
            raise CelError(_plain(value))
        return value


def _plain(message: str) -> str:
    """The first line, without the runtime's status code."""
    line = message.partition("\n")[0]
    code, _, rest = line.partition(": ")
    return brief(rest.removesuffix(f" [{code}]") if code.isupper() else line)


@cache
def _environment() -> Any:
    try:
        from cel_expr_python import cel  # type: ignore[import-untyped]
    except ImportError:
        raise CelUnavailable from None

    def cel_type(name: str) -> Any:
        return getattr(cel.Type, name.upper())

    def with_extensions(*names: str, **options: Any) -> Any:
        listed = ", ".join(f"{{name: {name}}}" for name in names)
        return cel.NewEnv(config=cel.NewEnvConfigFromYaml(f"extensions: [{listed}]"), **options)

    # Users' patterns go to RE2, as upstream: `re` can take exponential time.
    marker = Program(r"regex.replace(s, p, m + '\\0' + m)", with_extensions("optional", "regex"))

    def find_all(text: str, pattern: str) -> list[str]:
        marked: str = marker.run({"s": text, "p": pattern, "m": _MARK})
        return marked.split(_MARK)[1::2]

    by_name: dict[str, list[Any]] = {}
    for index, each in enumerate(overloads(find_all)):
        parameters = [cel_type(name) for name in each.parameters.split()]
        by_name.setdefault(each.name, []).append(
            cel.Overload(
                f"k8s{index}", cel_type(each.result), parameters, each.is_member, each.call
            )
        )
    functions = [cel.FunctionDecl(name, group) for name, group in by_name.items()]
    return with_extensions(*_EXTENSIONS, extensions=[cel.CelExtension("kubernetes", functions)])
