"""Settings of the model. They are saved with it."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field, structs

from stream_linreg import limits
from stream_linreg.errors import SettingsError
from stream_linreg.settings.spans import SPAN, read_span

Names = tuple[str, ...]
Count = Annotated[int, Meta(ge=1)]
Amount = Annotated[float, Meta(ge=0, le=limits.MAX_MAGNITUDE)]
Positive = Annotated[float, Meta(gt=0, le=limits.MAX_MAGNITUDE)]
Serve = Literal["sgd", "refit", "best"]

KEY_AS_ID = RECORD_KEY = "@key"
RECORD_TIME = "@time"
NO_SEASONS = "none"
ALL = "all"  # as a name in --curves


def is_named(name: str, names: tuple[str, ...]) -> bool:
    """Naming an object names all that is nested in it."""
    return name in names or ("." in name and any(name.startswith(other + ".") for other in names))


class ModelSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    target: Annotated[str, Meta(min_length=1, description="Field to predict.")] = "y"
    id: Annotated[
        str | None,
        Meta(description="Field echoed in predictions, which joins late labels; @key is Kafka's key."),
    ] = None
    features: Annotated[Names, Meta(description="Use only these fields.")] = ()
    ignore: Annotated[Names, Meta(description="Leave these fields out.")] = ()
    categorical: Annotated[Names, Meta(description="Fields whose every value is a category.")] = ()
    missing: Annotated[
        Names, Meta(description="Values that mean missing, such as -200; the target's too.")
    ] = ()
    rename: Annotated[Names, Meta(description="old=new: the model's field old now arrives as new.")] = ()
    cross: Annotated[
        Names,
        Meta(description="a:b: a weight for each pair of values, or a slope on the number b for each a."),
    ] = ()
    curves: Annotated[
        Names, Meta(description="Numbers that get a piecewise-linear curve, or all. x=1/5 gives x's knots.")
    ] = ()
    case_sensitive: Annotated[
        bool, Meta(description="Keep apart categories that differ only in case or Unicode form.")
    ] = False
    former_reading: Annotated[
        bool, Meta(description="As in 0.1.0: the category 02134 is 2134, and sparse vectors are not read.")
    ] = False
    max_levels: Annotated[
        int, Meta(ge=1, le=limits.MAX_LEVELS, description="Category values held; the longest unseen go.")
    ] = 2_000_000
    exact_levels: Annotated[
        Annotated[int, Meta(ge=1, le=limits.MAX_COLUMNS)] | None,
        Meta(description="Category values that are columns of the refit (256; 4096 for fit and workers)."),
    ] = None
    degree: Annotated[
        int, Meta(ge=1, le=20, description="Add products of numeric features up to this degree.")
    ] = 1
    log_target: Annotated[bool, Meta(description="Learn log y; predict and score in y's units.")] = False
    standardize: Annotated[bool, Meta(description="Scale features for SGD.")] = True
    intercept: Annotated[bool, Meta(description="Fit a constant term.")] = True

    time: Annotated[
        str | None, Meta(description="The event's time, which makes this a forecast; @time is Kafka's.")
    ] = None
    time_format: Annotated[str | None, Meta(description="How times are written, in strptime's codes.")] = None
    timezone: Annotated[str, Meta(description="The calendar's zone, such as Europe/Paris.")] = "UTC"
    horizon: Annotated[
        float, Meta(ge=0, le=1e9, description="Predict from targets at least this much older.", extra=SPAN)
    ] = 0.0
    seasons: Annotated[
        Names, Meta(description="Periods, such as 1d,7d, or none. By default they follow from the step.")
    ] = ()
    key: Annotated[
        Names, Meta(description="Fields that name the entity, which gets its own model; @key is Kafka's.")
    ] = ()
    max_keys: Annotated[
        int, Meta(ge=1, le=limits.MAX_KEYS, description="Keys held; the longest unseen go.")
    ] = 1_000_000

    alpha: Annotated[
        Positive | Literal["auto"], Meta(description="A number selects plain SGD with α = max(M, A / t^P).")
    ] = "auto"
    power: Annotated[float, Meta(ge=0, le=1, description="P, the decay of a numeric α.")] = 0.25
    alpha_min: Annotated[Amount, Meta(description="M, the floor of a numeric α.")] = 0.0
    batch_size: Annotated[Count, Meta(description="Events whose mean gradient makes one step.")] = 1
    loss: Annotated[Literal["squared", "huber"], Meta(description="What SGD minimises.")] = "squared"
    l1: Annotated[Amount, Meta(description="L1 penalty of the SGD model.")] = 0.0
    l2: Annotated[Amount, Meta(description="L2 penalty of the SGD model.")] = 0.0

    rolling: Annotated[
        int, Meta(ge=2, le=limits.MAX_ROLLING, description="Events in the rolling metrics.")
    ] = 1000
    window: Annotated[
        Count | None, Meta(description="Events buffered for the refit (50000; fewer if wide).")
    ] = None
    refit_every: Annotated[Count | None, Meta(description="Events between refits (10000; more if wide).")] = (
        None
    )
    model: Annotated[
        Literal["ridge", "ols", "lasso", "elastic-net"], Meta(description="What the refit solves.")
    ] = "ridge"
    penalty: Annotated[
        Amount | Literal["auto"], Meta(description="λ of the refit; auto cross-validates.")
    ] = field(default="auto", name="lambda")
    l1_ratio: Annotated[float, Meta(ge=0, le=1, description="Share of L1 in the elastic net.")] = 0.5
    folds: Annotated[int, Meta(ge=2, le=100, description="Contiguous folds that choose λ.")] = 5

    interval: Annotated[
        Annotated[float, Meta(gt=0, lt=1)] | None, Meta(description="Add low and high with this coverage.")
    ] = None
    baseline: Annotated[Literal["river", "off"], Meta(description="Run river on the same events.")] = "off"
    label_wait: Annotated[Positive, Meta(description="Record time to wait for a label.", extra=SPAN)] = (
        7 * 86400.0
    )
    max_waiting: Annotated[Count, Meta(description="Events that may wait for a label.")] = 1_000_000
    label_delay: Annotated[
        int, Meta(ge=0, description="Back-test: learn each label this many events late.")
    ] = 0

    def __post_init__(self) -> None:
        structs.force_setattr(self, "cross", tuple(sorted(self.cross)))  # a model numbers its crosses
        for pair in self.rename:
            if not all(pair.partition("=")):
                raise SettingsError(f"--rename takes old=new, not {pair!r}")
        for pair, (first, second) in zip(self.cross, self.crosses, strict=True):
            if not first or not second or first == second:
                raise SettingsError(f"--cross takes two fields as a:b, not {pair!r}")
            if unusable := [
                name
                for name in (first, second)
                if name in (self.target, self.id, self.time) or self.excludes(name)
            ]:
                raise SettingsError(f"--cross {pair} needs {unusable[0]!r} to be a feature")
        if len(set(map(frozenset, self.crosses))) < len(self.cross) or len(self.cross) > limits.MAX_CROSSES:
            raise SettingsError(f"--cross takes at most {limits.MAX_CROSSES} pairs, each once")
        for name, knots in self.knots.items():
            if name == self.target or not all(abs(knot) <= limits.MAX_MAGNITUDE for knot in knots):
                raise SettingsError(f"--curves takes features, with finite knots; not {name!r}")
        if self.target in self.features:
            raise SettingsError(f"the target {self.target!r} cannot be one of --features")
        if self.alpha == "auto" and not self.standardize:
            raise SettingsError(
                "--no-standardize needs a numeric --alpha: the automatic one scales features itself"
            )
        if self.label_delay > self.max_waiting:
            raise SettingsError("--label-delay cannot exceed --max-waiting")
        self._check_series()

    def _check_series(self) -> None:
        for name in ("time_format", "horizon", "seasons"):
            if getattr(self, name) and not self.time:
                raise SettingsError(f"--{name.replace('_', '-')} needs --time FIELD, the event's time")
        named = [name for name in (self.target, self.time, *self.key) if name]
        if len(set(named)) < len(named):
            raise SettingsError("--target, --time and --key must each name a field of their own")
        if self.id and self.id in named[1:]:
            raise SettingsError(f"--id {self.id} names one event, so it cannot be the --time or --key too")
        periods = self.periods or []
        if not all(0 < period <= 1e9 for period in periods) or len(periods) > limits.MAX_SEASONS:
            raise SettingsError(
                f"--seasons takes up to {limits.MAX_SEASONS} spans such as 1d,7d, or none; "
                f"not {','.join(self.seasons)!r}"
            )
        if self.is_series and self.baseline == "river":
            raise SettingsError("--baseline river cannot go with --time or --key, whose baseline is `naive`")

    @property
    def is_series(self) -> bool:
        """Whether events are predicted from their own past."""
        return bool(self.time or self.key)

    @property
    def series_fields(self) -> Names:
        return (*filter(None, [self.time]), *self.key)

    @property
    def periods(self) -> list[float] | None:
        """The seasons in seconds, shortest first. None if they are left to follow from the step."""
        if self.seasons == (NO_SEASONS,):
            return []
        return sorted({read_span(text) or 0.0 for text in self.seasons}) or None

    @property
    def crosses(self) -> list[tuple[str, str]]:
        return [(pair.partition(":")[0], pair.partition(":")[2]) for pair in self.cross]

    @property
    def knots(self) -> dict[str, list[float]]:
        """By the names in `curves`, the knots that are given."""
        found = {}
        for entry in self.curves:
            name, _, listed = entry.rpartition("=")
            try:
                found[name or entry] = sorted({float(knot) for knot in listed.split("/")}) if name else []
            except ValueError:
                raise SettingsError(f"--curves takes a name, or name=knot/knot; not {entry!r}") from None
        return found

    def finds_knots(self, name: str) -> bool:
        """Whether this number gets a curve at knots that come from the data."""
        is_given = any(entry.startswith(f"{name}=") for entry in self.curves)
        return not is_given and (ALL in self.curves or is_named(name, self.curves))

    def is_categorical(self, name: str) -> bool:
        """Whether every value of the field is a category, even one that looks like a number."""
        return is_named(name, self.categorical) or any(pair.partition(":")[0] == name for pair in self.cross)

    def only_stamps(self, name: str) -> bool:
        """Whether the field is the time, or a part of the key that no flag makes a category as well."""
        return name == self.time or (name in self.key and not self.is_categorical(name))

    def is_unread(self, name: str) -> bool:
        return self.excludes(name) and name not in self.series_fields

    def excludes(self, name: str) -> bool:
        return is_named(name, self.ignore) or (bool(self.features) and not is_named(name, self.features))


# What a model of release 0.1.0 did, in settings that it did not have.
FORMER_SETTINGS = {"case_sensitive": True, "former_reading": True}

# The saved state has no meaning under another value of these. All others may change on resume.
FIXED_ON_RESUME = (
    "target",
    "categorical",
    "cross",
    "case_sensitive",
    "former_reading",
    "degree",
    "log_target",
    "standardize",
    "intercept",
    "label_delay",
    "time",
    "timezone",
    "horizon",
    "seasons",
    "key",
)


def first_difference(
    theirs: Mapping[str, Any], ours: Mapping[str, Any], names: Collection[str]
) -> str | None:
    """The first of these settings that differs between two models' saved settings. Order is no difference."""
    for name in names:
        old, new = theirs.get(name, ours[name]), ours[name]
        if (set(old) != set(new)) if isinstance(new, list | tuple) else (old != new):
            return name
    return None
