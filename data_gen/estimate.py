"""What a run would take, found by holding its debates with placeholders for the replies that are not stored."""

import json
from dataclasses import dataclass

from ..debate.budget import likely_tokens, text_bytes
from ..debate.holding import hold
from ..debate.models import Call, Cast, Completion
from ..debate.replies import Json, write_reply
from ..inference.api.backend import ApiBackend
from ..inference.recorded import call_key, routed
from ..inference.runner import Runner
from ..workspace.store import Store
from .batches import DISCOUNT
from .generate import choose_cases

SAMPLE = 1000
USUAL_REPLY_TOKENS = 250


@dataclass
class Estimate:
    cases: int
    already_done: int
    calls: int = 0
    tokens_in: int = 0
    tokens_out: int = 0
    cost: float | None = 0.0

    def summary(self) -> str:
        cost = (
            "an unknown cost (set teacher.prices)"
            if self.cost is None
            else f"${self.cost:,.{2 if self.cost >= 1 else 4}f}"
        )
        return (
            f"{self.cases - self.already_done:,} of {self.cases:,} cases to debate: about {self.calls:,} calls, "
            f"{self.tokens_in:,} tokens in, {self.tokens_out:,} out, and {cost}.\n"
            "More rounds and a reasoning model's thinking add to this. After `--limit 20`, it uses real reply lengths."
        )


class _Placeholder:
    brief = False

    def __init__(self, backends: list[ApiBackend], reply_tokens: int, store: Store, estimate: Estimate) -> None:
        self._backends, self._reply_tokens, self._store, self._estimate = backends, reply_tokens, store, estimate

    async def __call__(self, call: Call) -> Completion:
        for backend in (backends := routed(self._backends, call)):
            if stored := self._store.reply(call_key(backend, call)):
                return stored
        estimate, rates = self._estimate, backends[0].rates
        tokens_in = likely_tokens(text_bytes(call.messages) + len(json.dumps(call.schema)))
        estimate.calls += 1
        estimate.tokens_in += tokens_in
        estimate.tokens_out += self._reply_tokens
        if estimate.cost is not None:
            estimate.cost = estimate.cost + rates.cost(tokens_in, self._reply_tokens) if rates else None
        return Completion(text=write_reply(example(call.schema, ["abc " * self._reply_tokens])), model="")


def example(schema: Json, prose: list[str]) -> Json:
    """A value that fits the schema. The first free text takes the whole of `prose`."""

    def fill(node: Json) -> object:
        if "enum" in node:
            return node["enum"][0]
        if "properties" in node:
            return example(node, prose)
        if node.get("type") == "string":
            return prose.pop() if prose else "abc"
        if "items" in node:
            return [fill(node["items"]) for _ in range(node.get("minItems", 0))]
        return True if node.get("type") == "boolean" else node.get("minimum", 1)

    return {name: fill(schema["properties"][name]) for name in schema.get("required", ())}


async def estimate(runner: Runner, limit: int | None = None, *, batch: bool = False) -> Estimate:
    """Assumes one round a debate, and replies as long as the role's earlier ones. Calls nothing."""
    project = runner.project
    _, pending, tally = choose_cases(project, limit)
    found = Estimate(tally.cases, tally.already_done)
    if not pending:
        return found
    past = [row for row in project.store.spending() if row["cast"] == "teacher" and row["tokens_out"]]
    lengths = {row["role"]: row["tokens_out"] // max(1, row["calls"] - row["failures"]) for row in past}
    models = {
        role: _Placeholder(
            runner.team("teacher").backends(role), lengths.get(role, USUAL_REPLY_TOKENS), project.store, found
        )
        for role in project.protocol.roles
    }
    sample = pending[:: -(-len(pending) // SAMPLE)]
    for case in sample:
        await hold(project.protocol, Cast("teacher", models, project.config.teacher.solo), case)
    scale = len(pending) / len(sample)
    found.calls, found.tokens_in, found.tokens_out = (
        round(scale * n) for n in (found.calls, found.tokens_in, found.tokens_out)
    )
    found.cost = found.cost and found.cost * scale * (DISCOUNT if batch else 1)
    return found
