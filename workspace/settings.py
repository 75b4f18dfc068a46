"""Every key of `moot.yaml`, with its type and default."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, field_validator, model_validator

from ..debate.cases import Split
from ..debate.conditions import Condition
from ..debate.records import Record

Positive = Annotated[int, Field(gt=0)]
Amount = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Share = Annotated[float, Field(ge=0, le=1)]
AnswerFormat = Literal["text", "letter", "index0", "index1"]
Precision = Literal["auto", "bfloat16", "float16", "float32"]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$")]


class HubSource(Record):
    hub: str
    name: str | None = None
    split: str = "train"


class Columns(Record):
    """Which column holds what, where its name is not a usual one."""

    id: str | None = None
    question: str | None = None
    choices: str | list[str] | None = None
    answer: str | None = None
    context: str | list[str] | None = None
    split: str | None = None
    group: str | None = None
    topic: str | None = None
    required: str | None = None
    fields: str | list[str] | None = None
    answer_format: AnswerFormat | None = None


class Splits(Record):
    dev: Share = 0.1
    test: Share = 0.1

    @model_validator(mode="after")
    def _fit(self) -> Self:
        if self.dev + self.test > 1:
            raise ValueError("dev and test add up to more than 1; lower them")
        return self


class Price(Record):
    """US dollars per million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)


class Endpoint(Record):
    model: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    azure_api_version: str | None = None
    temperature: float | None = Field(default=0.0, ge=0, le=2)
    top_p: Share | None = None
    max_tokens: Positive | None = None
    context_tokens: Positive | None = None
    reasoning_effort: str | None = None
    extra: dict[str, Any] = {}
    response_format: Literal["json_schema", "json_object", "none"] = "json_schema"
    concurrency: Positive = 32
    requests_per_minute: Amount | None = None
    tokens_per_minute: Amount | None = None
    timeout: Amount = 600
    attempts: Positive = 6
    latency_budget: Amount | None = None
    fallbacks: list["Endpoint"] = []
    routes: list["Endpoint"] = []
    when: Condition | None = None
    """In a route, the cases that it takes."""

    @field_validator("routes")
    @classmethod
    def _conditional(cls, routes: list["Endpoint"]) -> list["Endpoint"]:
        if not all(route.when for route in routes):
            raise ValueError("give each route the cases that it takes, as in `when: words > 300`")
        return routes

    @field_validator("api_key_env")
    @classmethod
    def _names_a_variable(cls, name: str | None) -> str | None:
        if name is not None and (not name.isidentifier() or (len(name) > 30 and not name.isupper())):
            raise ValueError("give the name of an environment variable, such as OPENAI_API_KEY, never the key itself")
        return name

    @field_validator("base_url")
    @classmethod
    def _is_a_url(cls, url: str | None) -> str | None:
        if url is None:
            return None
        scheme, _, rest = url.partition("://")
        if scheme not in ("http", "https") or not rest:
            raise ValueError("give a URL such as http://127.0.0.1:8000/v1")
        if "@" in rest.partition("/")[0] or "?" in rest:
            raise ValueError("leave passwords and queries out of the URL; name the key's variable in `api_key_env`")
        return url.rstrip("/").removesuffix("/chat/completions")

    @property
    def identity(self) -> list[object]:
        """The settings that determine a reply. Where and how fast it is asked for do not."""
        return [self.model, self.temperature, self.top_p, self.reasoning_effort, self.extra]

    def overridden(self, other: "Endpoint") -> "Endpoint":
        """`other`, with this endpoint's settings where it has none. A key never follows to another server."""
        kept = {name: getattr(self, name) for name in Endpoint.model_fields}
        if "base_url" in other.model_fields_set and other.base_url != self.base_url:
            kept = {name: value for name, value in kept.items() if name not in _SERVERS_OWN}
        return Endpoint.model_construct(**kept | {name: getattr(other, name) for name in other.model_fields_set})


_SERVERS_OWN = (
    "api_key_env",
    "azure_api_version",
    "extra",
    "response_format",
    "requests_per_minute",
    "tokens_per_minute",
)


def _shape(value: object) -> str:
    if isinstance(value, dict):
        return "<hub>" if "hub" in value else "<map>"
    return "<list>" if isinstance(value, list) else "<one>"


def _one_of(message: str) -> Discriminator:
    return Discriminator(_shape, custom_error_type="shape", custom_error_message=message)


class Team(Endpoint):
    """API models for every role of a protocol."""

    model: Annotated[  # pyright: ignore[reportIncompatibleVariableOverride]
        Annotated[str | None, Tag("<one>")] | Annotated[dict[str, str], Tag("<map>")],
        _one_of("give a model's name, or one for each role"),
    ] = None
    roles: dict[str, Endpoint] = {}
    prices: dict[str, Price] = {}
    budget: Amount | None = None
    brief: bool = False
    students: Path | None = None
    """The folder that describes the students which this server runs, so that their answers are pooled."""
    rating: Literal["none", "grammar", "prompt_logprobs"] = "none"
    solo: bool = False
    one_at_a_time: bool = False

    def endpoints(self, role: str) -> list[Endpoint]:
        """The role's routes, its own endpoint, then its fallbacks. A call goes to the first that takes its case."""
        model = self.model.get(role) if isinstance(self.model, dict) else self.model
        first = self.overridden(Endpoint(model=model)).overridden(self.roles.get(role, Endpoint()))
        # A fallback is what a late call turns to, so it is not held to the same time.
        patient = first.overridden(Endpoint(latency_budget=None))
        return [*map(first.overridden, first.routes), first, *map(patient.overridden, first.fallbacks)]

    @model_validator(mode="after")
    def _takes_every_case(self) -> Self:
        if any(endpoint.when for endpoint in (self, *self.roles.values())):
            raise ValueError("`when` belongs in one of `routes`; move it there")
        return self


class Curation(Record):
    accept: Literal["human", "checks"] = "human"
    balance: bool = True


class Privacy(Record):
    identifiers: Literal["stop", "redact", "allow"] = "stop"
    allow: list[str] = []


class Student(Record):
    base: str = "Qwen/Qwen3-4B-Instruct-2507"
    shape: Literal["roles", "shared", "single"] = "roles"
    version: Name | None = None
    base_folder: Path | None = None
    """A copy of `base`, for a machine that cannot download it."""
    folder: Path | None = None
    """Students from outside the workdir, as in a package."""
    pool: bool = True


class Training(Record):
    epochs: Amount | None = None
    later_epochs: Amount = 1
    """For the roles that start from the lead's adapter, and so have less to learn."""
    later_rows: Positive | None = None
    later_opinions: Positive | None = None
    opinions: bool = True
    rank: Positive = 16
    learning_rate: Amount | None = None
    rows_per_step: Positive | None = None
    max_row_tokens: Positive = 8192
    dpo: bool = False
    seed: int = Field(default=0, ge=0)
    precision: Precision = "auto"
    four_bit: bool | None = None
    checkpointing: bool | None = None
    compile: bool | None = None
    pack_tokens: Positive | None = None
    memory_gb: Amount | None = None
    report_to: list[Literal["tensorboard", "wandb"]] = []

    @field_validator("report_to", mode="before")
    @classmethod
    def _one_or_many(cls, value: object) -> object:
        return ([] if value == "none" else [value]) if isinstance(value, str) else value


class Engine(Record):
    max_tokens: Positive = 1024
    batch: Positive = 64
    memory_gb: Amount | None = None
    precision: Precision = "auto"
    four_bit: bool | None = None

    @property
    def identity(self) -> dict[str, Any]:
        """The settings that determine a reply."""
        return self.model_dump(exclude={"batch", "memory_gb"})


class Escalation(Record):
    error_rate: float = Field(default=0.1, gt=0, lt=1)
    to: Literal["person", "teacher"] = "person"


RISKS = (
    *("dose", "dosage", "mg", "overdose", "pregnan", "child", "infant", "emergency", "suicid", "allerg", "chest pain"),
    *("fraud", "lawsuit", "criminal", "剂量", "孕", "儿童", "婴", "急诊", "自杀", "过敏", "欺诈", "诉讼"),
)


class Triage(Record):
    confidence: Share = 0.95
    risks: tuple[str, ...] = RISKS


class Answering(Record):
    """What `ask` and `serve` do around a debate."""

    triage: Triage | None = None
    shadow: str | None = None
    reuse: float | None = Field(default=None, ge=0.5, le=1)
    safety: dict[str, str | None] = {}
    """Patterns by name, beside the built-in ones. One that is null is turned off."""

    @field_validator("triage", mode="before")
    @classmethod
    def _switched(cls, value: object) -> object:
        return ({} if value else None) if isinstance(value, bool) else value

    @field_validator("safety")
    @classmethod
    def _are_patterns(cls, patterns: dict[str, str | None]) -> dict[str, str | None]:
        for name, pattern in patterns.items():
            try:
                re.compile(pattern or "")
            except re.error as error:
                raise ValueError(f"'{name}' is no regular expression ({error}); correct it") from None
        return patterns


class Judging(Record):
    cast: str | None = None
    dimensions: list[str] = ["overall quality"]


_Source = Annotated[Path, Tag("<one>")] | Annotated[HubSource, Tag("<hub>")]
Source = Annotated[_Source, _one_of("give a file, or {hub: NAME}")]


class Config(Record):
    workdir: Path = Path("runs/first")
    cases: (
        Annotated[
            _Source | Annotated[list[Source], Tag("<list>")] | Annotated[dict[Split, Source], Tag("<map>")],
            _one_of("give a file, {hub: NAME}, a list of them, or one for each split"),
        ]
        | None
    ) = None
    columns: Columns = Columns()
    splits: Splits = Splits()
    protocol: str = "peer-review"
    debate: dict[str, Any] = {}
    teacher: Team = Team()
    curation: Curation = Curation()
    privacy: Privacy = Privacy()
    student: Student = Student()
    training: Training = Training()
    engine: Engine = Engine()
    escalation: Escalation = Escalation()
    answering: Answering = Answering()
    judge: Judging = Judging()
    cast: str = "student"
    casts: dict[Name, Team] = {}
    notes: list[str] = []

    @field_validator("casts")
    @classmethod
    def _own_names(cls, casts: dict[str, Team]) -> dict[str, Team]:
        if taken := sorted(casts.keys() & {"teacher", "teacher_solo", "student", "base", "solver", "vote", "cascade"}):
            raise ValueError(f"'{taken[0]}' is a built-in cast; choose another name")
        return casts

    @property
    def sources(self) -> list[tuple[Path | HubSource, Split | None]]:
        if isinstance(self.cases, dict):
            return [(source, split) for split, source in self.cases.items()]
        listed = self.cases if isinstance(self.cases, list) else [self.cases]
        return [(source, None) for source in listed if source]
