"""What role each field has, and why."""

import shlex

import numpy as np

from stream_linreg import limits
from stream_linreg.arrays import Block
from stream_linreg.features import tables as t
from stream_linreg.features.encoder import Encoder
from stream_linreg.settings.model import ALL, is_named
from stream_linreg.state import State

SHOWN = 8  # names in one notice
MOST_EXCLUDED = 1_000
UNUSED_TIME = "unused: a date or time"


def some(names: list[str]) -> str:
    more = f" and {len(names) - SHOWN:,} more" if len(names) > SHOWN else ""
    return ", ".join(name[:60] for name in names[:SHOWN]) + more


class Roles:
    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder
        self.excluded: set[str] = set()
        self._renamed: set[str] = set()  # the new names that have come
        self._id_came: bool | None = None  # None until there has been an event
        self._noted: tuple[str, ...] = ()
        self._told: dict[str, str] = {}
        self._told_at = (0, 0)

    def note(self, block: Block) -> None:
        """The vocabulary never meets fields that the settings leave out, nor the names that they replace."""
        settings = self.encoder.settings
        if settings.id and not self._id_came and len(block) > len(block.rejects):
            self._id_came = block.ids is not None and bool((block.ids.starts >= 0).any())
        if block.names is not self._noted and (settings.features or settings.ignore or settings.rename):
            self._noted = block.names
            names = {name.casefold() for name in block.names}
            self._renamed.update(new for new in self.encoder.old_name if new.casefold() in names)
            if len(self.excluded) < MOST_EXCLUDED:
                self.excluded.update(filter(self.encoder.settings.excludes, self.encoder.names.of(block)))

    def would_note(self, names: tuple[str, ...]) -> bool:
        settings, excludes = self.encoder.settings, self.encoder.settings.excludes
        if (settings.features or settings.ignore) and set(filter(excludes, names)) - self.excluded:
            return True
        return any(new in names and new not in self._renamed for new in self.encoder.old_name)

    def describe(self) -> dict[str, str]:
        vocabulary = self.encoder.vocabulary
        fields, seen = vocabulary.tables.fields, vocabulary.seen
        roles = {}
        held = vocabulary.levels.table.groups["held"][vocabulary.tables.first_field_group :]
        figures = fields[["column", "mode", "texts", "proven"]][: len(held)].tolist()
        counts = np.maximum(held, fields["levels"][: len(held)]).tolist()
        for name, (column, mode, texts, proven), levels in zip(
            vocabulary.field_names, figures, counts, strict=True
        ):
            if mode == t.FORCED:
                flag = "categorical" if is_named(name, vocabulary.settings.categorical) else "cross"
                role = f"category: named by --{flag}, {levels:,} values"
            elif column >= 0 and seen[column] >= texts:
                role = "numeric: it holds numbers" + (f"; {texts:,} texts taken as missing" if texts else "")
            elif column == t.NO_ROOM:
                role = f"level: the model has its limit of {limits.MAX_COLUMNS:,} columns"
            elif mode >= t.DATE:
                role = UNUSED_TIME
            elif proven:
                role = f"category: text that repeats, {levels:,} values"
            else:
                role = "unused: text that does not repeat, like an identifier"
            roles[name] = role
        left_out = {name for name in (*self.excluded, *roles) if self.encoder.settings.excludes(name)}
        roles |= dict.fromkeys(sorted(left_out), "unused: left out by --features or --ignore")
        settings = self.encoder.settings
        stamps = {
            name: "key: named by --key" for name in settings.key if name not in roles or name in left_out
        }
        return roles | stamps | ({settings.time: "time: named by --time"} if settings.time else {})

    def never_seen(self) -> dict[str, list[str]]:
        """By flag, the features that settings name and the input has not had."""
        known, found = self.describe(), {}
        settings = self.encoder.settings
        by_flag = {flag: getattr(settings, flag) for flag in ("features", "ignore", "categorical")}
        by_flag["cross"] = [name for pair in settings.crosses for name in pair]
        by_flag["curves"] = [name for name in settings.knots if name != ALL]
        for flag, named in by_flag.items():
            if absent := [name for name in named if not any(is_named(field, (name,)) for field in known)]:
                found[flag] = absent
        if absent := [new for new in self.encoder.old_name if new not in self._renamed]:
            found["rename"] = absent
        return found

    @property
    def lacks_id(self) -> bool:
        return self._id_came is False

    def take(self) -> list[str]:
        """A line for each role that has fields not yet announced."""
        vocabulary = self.encoder.vocabulary
        fields = vocabulary.tables.fields[: len(vocabulary.field_index)]
        now = (len(fields) + len(self.excluded), int(fields["proven"].sum()))
        if now == self._told_at:
            return []
        self._told_at = now
        news: dict[str, list[str]] = {}
        for name, role in self.describe().items():
            kind = role.partition(",")[0].partition(";")[0]
            if self._told.get(name) != kind:
                self._told[name] = kind
                news.setdefault(kind, []).append(name)
        lines = [(*kind.split(": "), some(names)) for kind, names in news.items()]
        notices = [f"{role.capitalize()} ({why}): {names}" for role, why, names in lines]
        if UNUSED_TIME in news and not self.encoder.settings.time:
            field = shlex.quote(news[UNUSED_TIME][0][:60])
            notices.append(
                f"To forecast from the past, start a model with --time {field}, "
                "--horizon for how far ahead, and --key if there are several series."
            )
        return notices

    def state(self) -> State:
        meta = {"excluded": sorted(self.excluded), "renamed": sorted(self._renamed)}
        return State(meta | {"id": [self.encoder.settings.id, self._id_came]})

    def restore(self, state: State) -> None:
        self.excluded, self._renamed = set(state.meta["excluded"]), set(state.meta["renamed"])
        name, came = state.meta["id"]
        self._id_came = came if name == self.encoder.settings.id else None
        self.take()
