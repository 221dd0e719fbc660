"""The flat name of a nested value, and what the value is for. Every format that nests goes by this."""

from stream_linreg import limits
from stream_linreg.formats.categories import CategoryFields
from stream_linreg.formats.text.event import BAD_TARGET
from stream_linreg.formats.text.scanner.layouts import CATEGORY, FEATURE, ID, SKIP, TARGET
from stream_linreg.settings.model import KEY_AS_ID, ModelSettings

Path = tuple[str | int, ...]

TOO_DEEP = f"the event is nested deeper than {limits.MAX_NESTING} levels"
TOO_MANY_FIELDS = f"the event has more than {limits.MAX_FIELDS} fields"


def field_at(path: Path) -> tuple[bool, str]:
    """Whether a path leads into `x`, and its flat name."""
    if len(path) == 1:
        return False, str(path[0])
    if path[0] != "x":
        return False, ".".join(map(str, path))
    return True, ("x" if isinstance(path[1], int) else "") + ".".join(map(str, path[1:]))


class FieldRoles:
    def __init__(self, model: ModelSettings) -> None:
        self.target = model.target
        self.id = None if model.id == KEY_AS_ID else model.id
        self._categories = CategoryFields(model)

    def of(self, in_x: bool, name: str, has_x: bool) -> int:
        if name == self.target and not in_x:
            return TARGET
        if name == self.id:
            return ID
        if has_x and not in_x:
            return SKIP
        return CATEGORY if self._categories.as_written(name) else FEATURE

    def refusal(self, path: Path) -> str | None:
        """Why an event cannot have an object or array at this path, if it cannot."""
        if len(path) >= limits.MAX_NESTING:
            return TOO_DEEP
        in_x, name = field_at(path)
        if len(name) > limits.MAX_PATH_CHARS:
            return f"an object or array has a name of over {limits.MAX_PATH_CHARS} characters"
        role = self.of(in_x, name, has_x=False)
        if role in (TARGET, ID):
            return f"{BAD_TARGET if role == TARGET else 'the id is '}an object or array"
        return None
