"""Generating through the Batch API: each pass collects the calls that the debates wait on, and sends them together."""

import json
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import openai

from ..debate.cases import Case
from ..debate.errors import MootError, Stopped
from ..debate.models import Call, Cast, Completion
from ..debate.replies import Json
from ..inference.api.backend import ApiBackend
from ..inference.api.responses import error_text, read_completion
from ..inference.recorded import Failure, Recorded, call_key
from ..inference.runner import Runner
from ..workspace.progress import say
from ..workspace.store import OPEN_BATCHES

MAX_REQUESTS = 50_000
MAX_BYTES = 190 * 10**6
MAX_TRIES = 3
DISCOUNT = 0.5
LONGEST_POLL_SECONDS = 60


class _Deferred(Exception):
    """The debate waits for a batch."""


class _Collector:
    """Stands in for an API backend, and notes each call in place of making it."""

    def __init__(self, backend: ApiBackend) -> None:
        self.backend = backend
        self.name, self.brief, self.identity = backend.name, backend.brief, backend.identity
        self.attempts = self.concurrency = 1
        self.when: str | None = backend.when
        self.latency_budget: float | None = None
        self.calls: dict[str, Call] = {}
        self.tries = Counter[str]()
        self.faults: dict[str, Failure] = {}

    async def attempt(self, call: Call) -> Completion:
        key = call_key(self, call)
        if (fault := self.faults.get(key, Failure("invalid reply"))).final or self.tries[key] >= MAX_TRIES:
            raise replace(fault, paid=None, final=True)
        self.calls[key] = call
        raise _Deferred


async def debate_in_batches(
    runner: Runner, cases: Sequence[Case], debate: Callable[[Cast, Case], Awaitable[None]]
) -> None:
    project, team = runner.project, runner.team("teacher")
    collectors = {role: [*map(_Collector, team.backends(role))] for role in project.protocol.roles}
    models = {role: Recorded(players, "teacher", project.store, runner.ledger) for role, players in collectors.items()}
    cast, batches = Cast("teacher", models, project.config.teacher.solo), _Batches(runner, collectors)

    async def attempt(case: Case) -> None:
        try:
            await debate(cast, case)
        except _Deferred:
            waiting.append(case)

    try:
        await batches.collect()
        while cases:
            waiting: list[Case] = []
            await runner.each(cases, attempt, 1)
            await batches.send()
            await batches.collect()
            cases = waiting
    except openai.APIError as error:
        url, status = error.request.url, getattr(error, "status_code", 500)
        said = batches.scrub(error_text(error.body or error))
        if status in (401, 403, 404, 405):
            raise MootError(
                f"{url} refused ({said}); check the key, or leave out --batch if it has no Batch API"
            ) from None
        raise Stopped(f"{url} failed ({said}); run again to pick up the batches that were sent") from None


class _Batches:
    def __init__(self, runner: Runner, collectors: dict[str, list[_Collector]]) -> None:
        self._store, self._ledger, self._collectors = runner.project.store, runner.ledger, collectors
        self._open: list[Json] = self._store.state(OPEN_BATCHES) or []

    def scrub(self, text: str) -> str:
        for collector in (collector for players in self._collectors.values() for collector in players):
            text = collector.backend.connection.scrub(text)
        return text

    async def send(self) -> None:
        held, over_budget = 0.0, None
        for role, players in self._collectors.items():
            for number, collector in enumerate(players):
                backend, lines = collector.backend, {}
                for key, call in collector.calls.items():
                    held += DISCOUNT * backend.worst_cost(call)
                    if backend.budget and held > backend.budget.left:
                        over_budget = backend.budget
                        break
                    # At temperature 0 a second try would repeat the first, so it is a fresh draw.
                    body = backend.dialect.body(replace(call, sample=call.sample or collector.tries[key]))
                    lines[key] = json.dumps({"custom_id": key, "method": "POST", "url": _path(backend), "body": body})
                for keys in _files(lines):
                    content = "".join(f"{lines[key]}\n" for key in keys).encode()
                    file = await backend.connection.client.files.create(file=("calls.jsonl", content), purpose="batch")
                    sent = {**json.loads(lines[keys[0]])["body"], "messages": [{"role": "system"}]}
                    cases = {key: collector.calls[key].case_id for key in keys}
                    batch = {
                        "role": role,
                        "player": number,
                        "model": backend.name,
                        "file": file.id,
                        "sent": sent,
                        "cases": cases,
                    }
                    self._open.append(batch)
                    await self._start(batch, backend)
                    collector.tries.update(keys)
                collector.calls = {}
        if over_budget and not self._open:
            raise over_budget.exhausted()

    async def _start(self, batch: Json, backend: ApiBackend) -> None:
        # Noted first, so that a run killed during the request finds the batch by its file and never pays twice.
        self._store.put_state(OPEN_BATCHES, self._open)
        path: Any = _path(backend)
        made = await backend.connection.client.batches.create(
            input_file_id=batch["file"], endpoint=path, completion_window="24h"
        )
        batch["id"] = made.id
        self._store.put_state(OPEN_BATCHES, self._open)
        say(f"Sent batch {made.id}: {len(batch['cases']):,} {batch['role']} calls. You may stop, and run again later.")

    async def collect(self) -> None:
        while self._open:
            batch = self._open[0]
            players = self._collectors[batch["role"]]
            collector = players[min(batch["player"], len(players) - 1)]
            client = collector.backend.connection.client.with_options(max_retries=5)
            if "id" not in batch:
                found = [
                    made.id
                    for made in (await client.batches.list(limit=100)).data
                    if made.input_file_id == batch["file"]
                ]
                if found:
                    batch["id"] = found[0]
                else:
                    await self._start(batch, collector.backend)
            ended = await self._wait(client, batch["id"])
            files = list(filter(None, (ended.output_file_id, ended.error_file_id)))
            results = [
                json.loads(line)
                for file in files
                for line in (await client.files.content(file)).content.splitlines()
                if line
            ]
            with self._store.transaction():
                fatal = [
                    self._keep(batch, collector, result)
                    for result in results
                    if result.get("custom_id") in batch["cases"]
                ]
                self._store.put_state(OPEN_BATCHES, self._open[1:])
            del self._open[0]
            for file in (batch["file"], *files):
                with suppress(openai.APIError):
                    await collector.backend.connection.client.files.delete(file)
            if ended.status in ("failed", "cancelled"):
                causes = "; ".join(error.message or "" for error in (ended.errors and ended.errors.data) or [])[:400]
                raise Stopped(
                    f"batch {ended.id} {ended.status} ({causes or 'no cause given'}); mend that and run again"
                )
            if error := next(filter(None, fatal), None):
                raise error

    async def _wait(self, client: openai.AsyncOpenAI, batch_id: str) -> Any:
        delay = 0.25
        while (batch := await client.batches.retrieve(batch_id)).status not in (
            "completed",
            "expired",
            "failed",
            "cancelled",
        ):
            await self._ledger.pause(delay)
            self._ledger.check()
            delay = min(1.5 * delay, LONGEST_POLL_SECONDS)
        return batch

    def _keep(self, batch: Json, collector: _Collector, result: Json) -> Exception | None:
        """Stores one result, and returns the error that must stop the run, if it is one."""
        backend, key, response = collector.backend, result["custom_id"], result.get("response") or {}
        call = Call(batch["cases"][key], batch["role"], [], {}, json.loads)
        rates = backend.rates and backend.rates._make(DISCOUNT * rate for rate in backend.rates)
        body = response.get("body") if isinstance(response.get("body"), dict) else {}
        made, ending = read_completion(body or {}, call, batch["model"], rates, None)
        error: Exception | None = None
        try:
            if (status := response.get("status_code", 500)) != 200:
                raise backend.refusal(status, error_text(body or result), {}, batch["sent"], 0)
            backend.accept(made, ending, batch["sent"])
        except Failure as failure:
            error = collector.faults[key] = failure
            collector.tries[key] -= failure.free
        except (MootError, Stopped) as fatal:
            error = fatal
        cause = error.cause if isinstance(error, Failure) else error and str(error)
        if self._store.is_forgotten(call.case_id):
            key, call, made = "", replace(call, case_id=""), made.model_copy(update={"text": ""})
        self._store.put_call(key, call.case_id, "teacher", call.role, made, cause)
        self._ledger.add(made.usage)
        if backend.budget:
            backend.budget.spend(made.usage.cost or 0)
        return None if isinstance(error, Failure) else error


def _path(backend: ApiBackend) -> str:
    return "/chat/completions" if backend.connection.azure else "/v1/chat/completions"


def _files(lines: dict[str, str]) -> Iterator[list[str]]:
    """The keys of each file, within the API's limits."""
    keys, size = [], 0
    for key, line in lines.items():
        if len(keys) == MAX_REQUESTS or size + len(line) > MAX_BYTES:
            yield keys
            keys, size = [], 0
        keys.append(key)
        size += len(line) + 1
    if keys:
        yield keys
