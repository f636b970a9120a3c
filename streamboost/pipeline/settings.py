"""A pipeline's settings. docs/pipelines.md describes each of them."""

import difflib
import ipaddress
import math
import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta, field

from streamboost.core.errors import InputError
from streamboost.core.labels import read_amount
from streamboost.core.values import VALUE_LIMIT, as_text

DEFAULT_BROKER = "127.0.0.1:9092"
_DEFAULT_QUANTILES = (0.05, 0.5, 0.95)

_Name = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_][A-Za-z0-9._-]{0,199}\Z")]
_Topic = Annotated[str, Meta(pattern=r"^[A-Za-z0-9._-]{1,249}\Z")]
_Text = Annotated[str, Meta(min_length=1)]
_Url = Annotated[str, Meta(pattern=r"^https?://[^@\s]+\Z")]
_Count = Annotated[int, Meta(ge=1)]
_Label = Annotated[str, Meta(min_length=1, max_length=256)] | int | float | bool
_Seconds = Annotated[float, Meta(gt=0, le=1e9)]
_Levels = Annotated[
    tuple[Annotated[float, Meta(gt=0, lt=1)], ...], Meta(min_length=1, max_length=99)
]


class _Table(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class EventSettings(_Table, frozen=True, kw_only=True):
    """How a record becomes an event."""

    id: _Text = "id"
    label: _Text = "label"
    weight: _Text | None = None
    time: _Text | None = None
    required: tuple[_Text, ...] = ()
    categories: tuple[_Text, ...] = ()
    keep: tuple[_Text, ...] | None = None
    ignore: tuple[_Text, ...] = ()
    decoder: Annotated[str, Meta(pattern=r"^[\w.]+:[\w.]+\Z")] | None = None
    max_bytes: _Count = 256 * 1024

    def __post_init__(self) -> None:
        if len({self.id, self.label, self.weight}) < 3:
            raise ValueError("id, label and weight must be different fields")
        if self.time is not None and self.time in (self.label, self.weight):
            raise ValueError("time must be another field than label and weight")
        if self.label in self.required:
            raise ValueError("the label cannot be required, since a request has none")

    @property
    def keeps_weight(self) -> bool:
        """Whether the weight's field is a feature too, which it is only if `keep` names it."""
        return self.weight in (self.keep or ())


class Labels(_Table, frozen=True, kw_only=True):
    """Labels that arrive later than their events, on a topic of their own."""

    topic: _Topic
    max_waiting: _Count | None = None
    max_wait_seconds: _Seconds = 7 * 86_400
    max_early_seconds: _Seconds | None = None  # by default, max_wait_seconds
    idle_seconds: _Seconds = 2
    default: _Label | None = None
    unknown: _Label | None = None  # says that the outcome will never be known
    in_order: bool = False
    rates: bool = True

    def __post_init__(self) -> None:
        if type(self.default) is float and not math.isfinite(self.default):
            raise ValueError("default must be a label, and nan and inf are none")
        if self.is_unknown(self.default):
            raise ValueError("unknown and default must be different labels")

    def is_unknown(self, label: Any) -> bool:
        """Whether it is `unknown`, which is no class."""
        return None not in (self.unknown, label) and as_text(label) == as_text(self.unknown)

    @property
    def has_rates(self) -> bool:
        return self.rates and self.default is not None


class Feature(_Table, frozen=True, kw_only=True):
    """A statistic of the earlier events that share the field `by`. By default it is their count."""

    by: _Text
    seconds: _Seconds
    sum: _Text | None = None
    mean: _Text | None = None
    max: _Text | None = None
    distinct: _Text | None = None
    since_last: bool = False
    max_events: _Count = 1_000_000
    models: Annotated[tuple[_Name, ...], Meta(min_length=1)] | None = None  # by default, all

    def __post_init__(self) -> None:
        if len(chosen := self._chosen()) > 1:
            raise ValueError(f"a feature is one statistic, but this has {' and '.join(chosen)}")

    def _chosen(self) -> list[str]:
        names = ("sum", "mean", "max", "distinct", "since_last")
        return [name for name in names if getattr(self, name)]

    @property
    def statistic(self) -> str:
        return next(iter(self._chosen()), "count")

    @property
    def of(self) -> str | None:
        """The field that the statistic is taken of."""
        return self.sum or self.mean or self.max or self.distinct


class TableSettings(_Table, frozen=True, kw_only=True):
    """A compacted topic, whose row with the key in an event's field `by` is added to the event."""

    topic: _Topic
    by: _Text


class Decision(_Table, frozen=True, kw_only=True):
    """Which events are flagged, and what else a prediction record says."""

    positive: _Label | None = None
    value: _Text | None = None  # a field. The probability times it is what is flagged by
    threshold: Annotated[float, Meta(gt=0, le=VALUE_LIMIT)] | None = None
    flag_rate: Annotated[float, Meta(gt=0, lt=1)] | None = None
    let_through: Annotated[float, Meta(ge=0.001, le=1)] | None = None
    challengers: bool = False
    # For every record. Unless it is given, flagged records have some.
    reasons: Annotated[int, Meta(ge=0, le=100)] | None = None
    features: bool = True  # flagged records have the values of their windows, rates and tables

    def __post_init__(self) -> None:
        rules = (self.threshold is not None) + (self.flag_rate is not None)
        if rules != (self.positive is not None):
            raise ValueError("give `positive` and one of `threshold` and `flag_rate`")
        if self.let_through and self.positive is None:
            raise ValueError("let_through is a share of the flagged events, so it needs `positive`")
        if self.value and self.positive is None:
            raise ValueError("value says which events to flag, so it needs `positive`")
        if (self.threshold or 0) > 1 and not self.value:
            raise ValueError("threshold is a probability, at most 1, unless there is a `value`")


class ScoreSettings(_Table, frozen=True, kw_only=True):
    """The fields by whose values events are also scored apart."""

    segments: Annotated[tuple[_Text, ...], Meta(max_length=8)] = ()
    max_segments: Annotated[int, Meta(ge=1, le=1000)] = 50  # of each field

    def __post_init__(self) -> None:
        if len(set(self.segments)) < len(self.segments):
            raise ValueError("segments names a field twice")


class HistorySettings(_Table, frozen=True, kw_only=True):
    """The versions of the models that are kept for a roll-back."""

    seconds: _Seconds = 60
    megabytes: Annotated[float, Meta(ge=0, le=1e9)] | None = None  # see `History`


class Security(_Table, frozen=True, kw_only=True):
    """TLS and SASL. It holds no secret: passwords are read when a client is built."""

    tls: bool | None = None
    tls_ca_file: str | None = None
    tls_cert_file: str | None = None
    tls_key_file: str | None = None
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] | None = None
    sasl_username: str | None = None
    oauth_token_url: _Url | None = None
    oauth_client_id: str | None = None
    oauth_scope: str | None = None
    oauth_allow_http: bool | None = None
    oauth_extensions: (
        Annotated[str, Meta(pattern=r"^[A-Za-z]+=[^,\x01]+(, ?[A-Za-z]+=[^,\x01]+)*\Z")] | None
    ) = None
    oauth_provider: Annotated[str, Meta(pattern=r"^[\w.]+:[\w.]+\Z")] | None = None


class SchemaRegistry(_Table, frozen=True, kw_only=True):
    """Where the schemas of Avro, Protobuf and JSON Schema records are. It holds no secret."""

    url: _Url
    allow_http: bool = False
    tls_ca_file: str | None = None
    tls_cert_file: str | None = None
    tls_key_file: str | None = None


class GossipSettings(_Table, frozen=True, kw_only=True):
    """How a site exchanges models. docs/gossip.md describes each setting."""

    topic: _Topic
    cycle_seconds: Annotated[float, Meta(ge=0.01, le=3600)] = 0.25
    walkers: Annotated[int, Meta(ge=1, le=1000)] = 4
    examples_per_visit: _Count = 8
    reservoir: _Count = 10_000
    min_examples: Annotated[int, Meta(ge=2)] = 100
    max_message_bytes: Annotated[int, Meta(ge=1024, le=2**27)] = 900_000
    spread_best: bool = True
    vote: Annotated[int, Meta(ge=2, le=100)] | None = None

    def __post_init__(self) -> None:
        if self.min_examples > self.reservoir:
            raise ValueError("min_examples is larger than the reservoir, so no model could leave")
        if self.examples_per_visit > self.min_examples:
            raise ValueError("examples_per_visit is larger than min_examples")


class SavedModel(_Table, frozen=True, kw_only=True):
    """A model that starts from a file that `streamboost.save` or `streamboost export` wrote."""

    load: _Text


class Pipeline(_Table, frozen=True, kw_only=True):
    """Everything that the workers of one consumer group agree on."""

    name: _Name
    topic: _Topic
    task: Literal["classification", "regression"] = "classification"
    quantiles: _Levels | None = None
    broker: _Text = DEFAULT_BROKER
    state: _Text = "state"
    metrics: str | bool = "127.0.0.1:9464"
    serve: str | bool = False
    serve_without_token: bool = False
    # With neither, a new pipeline has one shard, and a worker gives a stored one its own layout.
    shards: Annotated[int, Meta(ge=1, le=10_000)] | None = None
    learning: Literal["partition", "shared"] | None = None
    learn_share: Annotated[float, Meta(gt=0, le=1)] = 1.0
    predictions: _Topic | bool = True
    dead_letters: _Topic | bool = True
    create_topics: bool = True
    replication_factor: Annotated[int, Meta(ge=1, le=100)] | None = None
    start: Literal["earliest", "latest"] = "earliest"
    if_state_lost: Literal["refuse", "start_over"] = "refuse"
    window: Annotated[int, Meta(ge=1, le=1_000_000)] = 1000
    snapshot_seconds: _Seconds = 5
    session_seconds: Annotated[float, Meta(ge=1, le=1800)] = 10
    models: dict[_Name, _Text | SavedModel] = field(default_factory=dict)
    events: EventSettings = field(default_factory=EventSettings)
    features: dict[_Text, Feature] = field(default_factory=dict)
    tables: dict[_Name, TableSettings] = field(default_factory=dict)
    labels: Labels | None = None
    decision: Decision | None = None
    scores: ScoreSettings = field(default_factory=ScoreSettings)
    history: HistorySettings = field(default_factory=HistorySettings)
    security: Security = field(default_factory=Security)
    schema_registry: SchemaRegistry | None = None
    gossip: GossipSettings | None = None

    def __post_init__(self) -> None:
        topics = [*self.inputs, *self.outputs, *([self.gossip.topic] if self.gossip else [])]
        if self.learning == "shared" and self.gossip:
            raise ValueError("a gossip site's shards share a model already; drop `learning`")
        if self.learning == "partition" and self.shards:
            raise ValueError(
                'learning = "partition" is a shard for each partition; drop one of it and `shards`'
            )
        if self.shares_models:
            topics.append(self.examples_topic)
        if len(set(topics)) < len(topics):
            raise ValueError(f"each topic can serve one purpose only, but they are {topics}")
        if self.decision and self.decision.let_through and not self.labels:
            raise ValueError("decision.let_through is for labels that come later: add [labels]")
        weight = None if self.events.keeps_weight else self.events.weight
        taken = {self.events.label, weight} - {None}
        for name, feature in self.features.items():
            if used := taken & {name, feature.by, feature.of}:
                raise ValueError(f"features.{name} cannot use {used.pop()!r}, which is no feature")
        for name, table in self.tables.items():
            if table.by in taken:
                raise ValueError(f"tables.{name} cannot use {table.by!r}, which is no feature")
        hidden = taken | {self.events.id}
        value = self.decision.value if self.decision else None
        for setting, names in (
            ("decision.value", [value]),
            ("scores.segments", self.scores.segments),
        ):
            if used := hidden.intersection(names):
                raise ValueError(f"{setting} cannot use {used.pop()!r}, which is no feature")
        self._check_task()
        if self.schema_registry and self.events.decoder:
            raise ValueError("schema_registry and events.decoder cannot both decode records")
        if self.metrics is not False:
            parse_address(str(self.metrics))
        if self.serve is not False:
            parse_address(str(self.serve), "serve")

    def _check_task(self) -> None:
        if not self.predicts_amounts:
            if self.quantiles:
                raise ValueError('quantiles are of amounts: add task = "regression"')
            return
        if self.gossip or (self.decision and self.decision.positive is not None):
            setting = "[gossip]" if self.gossip else "decision.positive"
            raise ValueError(f'{setting} is for classes, and not for task = "regression"')
        default = self.labels.default if self.labels else None
        if default is not None and type(default) not in (int, float):
            raise ValueError(f"labels.default must be a number for amounts, not {default!r}")

    @property
    def predicts_amounts(self) -> bool:
        return self.task == "regression"

    @property
    def levels(self) -> tuple[float, ...]:
        """Of the quantiles, rising."""
        return tuple(sorted(set(self.quantiles or _DEFAULT_QUANTILES)))

    @property
    def default_label(self) -> Any:
        """What silence means, as the models get it."""
        default = self.labels.default if self.labels else None
        return read_amount(default) if self.predicts_amounts and default is not None else default

    @property
    def inputs(self) -> tuple[str, ...]:
        """The events topic, then the labels topic if there is one, then those of the tables."""
        return (self.topic, *([self.labels.topic] if self.labels else []), *self.table_topics)

    @property
    def table_topics(self) -> tuple[str, ...]:
        """Several tables may have one topic, such as payers and payees."""
        return tuple(dict.fromkeys(table.topic for table in self.tables.values()))

    @property
    def fixed_shards(self) -> int | None:
        """The number of shards, or None if each partition of the events has its own."""
        return self.shards or (None if self.learning else 1)

    @property
    def shares_models(self) -> bool:
        """Whether its shards learn through the examples topic."""
        return self.learning == "shared" or ((self.shards or 1) > 1 and not self.gossip)

    def shard_count(self, partitions: int) -> int:
        """Partition p of the events belongs to the shard p modulo this."""
        return min(self.fixed_shards or partitions, partitions)

    @property
    def outputs(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.predictions_topic, self.dead_letters_topic)))

    @property
    def predictions_topic(self) -> str | None:
        return self._output(self.predictions, "predictions")

    @property
    def dead_letters_topic(self) -> str | None:
        return self._output(self.dead_letters, "dead-letters")

    @property
    def examples_topic(self) -> str:
        """Where the shards of a shared pipeline write what all workers learn."""
        return f"{self.name}-examples"

    def _output(self, setting: str | bool, suffix: str) -> str | None:
        if isinstance(setting, str):
            return setting
        return f"{self.name}-{suffix}" if setting else None

    @classmethod
    def from_dict(cls, settings: dict[str, Any], folder: Path | None = None) -> Self:
        """Check the settings. Relative paths in them start at `folder`, or the current one."""
        try:
            pipeline = msgspec.convert(settings, cls)
        except msgspec.ValidationError as error:
            raise InputError(_explain(str(error))) from None
        return pipeline._anchored((folder or Path()).absolute())

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Self:
        try:
            settings = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
            return cls.from_dict(settings, Path(path).parent)
        except OSError as error:
            raise InputError(f"cannot read the pipeline file {path}: {error.strerror}") from None
        except ValueError as error:
            raise InputError(f"{path}: {error}") from None

    def _anchored(self, folder: Path) -> Self:
        def anchor(location: str) -> str:
            return location if "://" in location else str(folder / os.path.expanduser(location))

        def with_files(table: Any) -> Any:
            files = {
                name: anchor(value)
                for name, value in msgspec.structs.asdict(table).items()
                if name.endswith("_file") and value
            }
            return msgspec.structs.replace(table, **files)

        models = {
            name: model if isinstance(model, str) else SavedModel(load=anchor(model.load))
            for name, model in self.models.items()
        }
        return msgspec.structs.replace(
            self,
            state=anchor(self.state),
            models=models,
            security=with_files(self.security),
            schema_registry=self.schema_registry and with_files(self.schema_registry),
        )


def parse_address(text: str, setting: str = "metrics") -> tuple[str, int]:
    """Split HOST:PORT. Without a host it means loopback."""
    host, _, port = text.rpartition(":")
    if not (port.isascii() and port.isdigit() and int(port) < 65536):
        raise InputError(f"{setting} must be HOST:PORT, such as 127.0.0.1:9464, not {text!r}")
    return host.strip("[]") or "127.0.0.1", int(port)


def is_loopback(host: str | None) -> bool:
    """Whether only this machine can be meant. No name is resolved, as its answer may change."""
    try:
        return ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return (host or "").lower() == "localhost"


def _explain(message: str) -> str:
    """Reword msgspec's complaint in the terms of a pipeline file."""
    cause, _, place = message.partition(" - at ")
    place = re.sub(r"[`$]", "", place).replace(" in .", " in ").lstrip(".")
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", cause):
        tables: dict[str, type[msgspec.Struct]] = {
            "": Pipeline,
            "events": EventSettings,
            "labels": Labels,
            "features[...]": Feature,
            "tables[...]": TableSettings,
            "decision": Decision,
            "scores": ScoreSettings,
            "history": HistorySettings,
            "security": Security,
            "schema_registry": SchemaRegistry,
            "gossip": GossipSettings,
        }
        known = tables.get(place, SavedModel).__struct_fields__
        cause = f"unknown setting `{unknown[1]}`"
        if "password" in unknown[1] or "secret" in unknown[1]:
            cause += "; passwords come from the environment, such as STREAMBOOST_SASL_PASSWORD"
        elif close := difflib.get_close_matches(unknown[1], known, n=1):
            cause += f"; did you mean `{close[0]}`?"
    elif "matching regex" in cause:
        wanted = {
            "decoder": "module:function",
            "oauth_provider": "module:function",
            "oauth_extensions": "NAME=VALUE, or several with commas between them",
            "url": "an http(s) URL without a password",
            "oauth_token_url": "an http(s) URL without a password",
        }.get(place.rpartition(".")[2], "letters, digits and . _ -")
        cause = f"expected {wanted}"
    cause = cause.replace("Object missing required field", "missing setting")
    return f"{place}: {cause}" if place else cause
