"""Which of an input's fields hold categories, and which of their values are plainly numbers.

A category is kept as it was written: 02134 is not 2134. But 7, "7" and 7.0 are one, so a value that a number
would be written as goes to the model as that number. A time and a key are read the same way.
"""

import math
from collections.abc import Sequence

from stream_linreg.arrays import written
from stream_linreg.settings.model import ModelSettings

EXACT_INTEGERS = 2.0**53  # below this, no two integers share a float


def plainly_a_number(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) and text in (written(number), f"{written(number)}.0") else None


class CategoryFields:
    """By their names in the input, which may be renamed or, in a `header`, in another case."""

    def __init__(self, model: ModelSettings, header: Sequence[str] = ()) -> None:
        self._model, self.any = model, bool(model.categorical or model.cross or model.is_series)
        self._old_name = {new: old for old, _, new in (pair.partition("=") for pair in model.rename)}
        crossed = (name for pair in model.crosses for name in pair)
        named = (*model.features, *model.ignore, *model.categorical, *self._old_name, *crossed)
        named += model.series_fields
        own = [name.strip() for name in header]
        spelling = {name.casefold(): name for name in named if name not in own}
        self._named_as = {name: spelling.pop(name.casefold(), name) for name in own if name not in named}

    def __contains__(self, name: str) -> bool:
        if not self.any:
            return False
        name = self._named_as.get(name, name)
        name = self._old_name.get(name, name)
        return self._model.is_categorical(name) or name in self._model.series_fields

    def as_written(self, name: str) -> bool:
        return self.any and not self._model.former_reading and name in self
