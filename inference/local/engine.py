"""The scheduler: every waiting call, of any role, shares each forward pass, and a finished row is refilled at once."""

import time
from collections import deque
from pathlib import Path

import torch

from ...debate.errors import MootError
from ...debate.models import Call
from ...workspace import settings
from ..bases import Shape, load_base
from ..chat import Chat
from ..hardware import GB, best_device, best_dtype, free_memory, return_freed_memory
from .adapters import attach
from .cache import Cache
from .forward import NARROW, Feed, Forward
from .writer import Vocabulary, Writer, shared_length

HEADROOM = 128
"""Cache positions set aside for a reply. The cache grows when one needs more."""
TRIM_SECONDS = 10
WORTH_GUESSING = 0.45
"""What a guessed token costs in a full batch, against a step of its own."""
WORTH_WAITING = 24
"""A call waits a step to copy this many tokens of its prompt from another row."""


class Engine:
    def __init__(self, base: Path, adapters: list[Path], options: settings.Engine) -> None:
        self.adapters, self._options = adapters, options
        shape, device = Shape(base), best_device()
        dtype, self._on_gpu = best_dtype(options.precision, device), device.type == "cuda"
        four_bit = options.four_bit
        if four_bit is None:
            four_bit = shape.weight_bytes(dtype, four_bit=False) > 0.8 * free_memory(device)
        model = load_base(base, device, dtype, four_bit=four_bit)
        memory = int(options.memory_gb * GB) if options.memory_gb else free_memory(device) // 2
        folded = (len(adapters) + 1) * shape.weight_bytes(dtype, four_bit=False)
        self.folds = not self._on_gpu and not four_bit and folded <= 0.7 * memory
        self.cache = Cache(shape, dtype, device)
        self._forward = Forward(model, self.cache, attach(model, adapters, fold=self.folds), graphs=self._on_gpu)
        self._capacity = (memory - self.folds * folded) // self.cache.token_bytes
        self._room = min(shape.context, self._capacity - NARROW - 1)
        self._vocabulary = Vocabulary(Chat(base), shape.vocabulary)
        # Past these sizes a step gains no speed, and only delays the rows that are writing.
        self._step_tokens, self._guess_tokens = (8192, 256) if self._on_gpu else (1280, 1024)
        self._trimmed = time.monotonic()
        self._rows: list[Writer] = []
        self._queue: deque[Writer] = deque()

    @property
    def idle(self) -> bool:
        return not self._rows and not self._queue

    @property
    def active(self) -> int:
        return len(self._rows)

    def writer(self, call: Call, adapter: Path | None) -> Writer:
        number = self.adapters.index(adapter) + 1 if adapter else 0
        return Writer(call, number, self._vocabulary, self._options.max_tokens, self._room)

    def clear(self) -> None:
        self._rows, self._queue = [], deque()

    @torch.inference_mode()
    def step(self, arrived: list[Writer]) -> list[Writer]:
        """Moves every row on, and returns the ones that have finished."""
        self._queue.extend(writer for writer in arrived if not writer.done)
        self._release()
        if time.monotonic() - self._trimmed > TRIM_SECONDS:
            return_freed_memory()
            self._trimmed = time.monotonic()
        try:
            self._grow(max((len(row.tokens) for row in self._rows), default=0), len(self._rows))
            self._admit()
            if self._rows:
                self._advance()
        except torch.OutOfMemoryError:
            raise MootError("the GPU ran out of memory; lower engine.memory_gb, or set engine.four_bit") from None
        return [writer for writer in arrived if writer.fault and not writer.cached] + self._release()

    def _advance(self) -> None:
        guesses = min(NARROW, self._guess_tokens // len(self._rows))
        # The fewer the rows, the less a wrong guess costs beside the step itself.
        least_chance = WORTH_GUESSING * min(1, (len(self._rows) + 4) / 20)
        spare, plans = self._step_tokens, []
        for slot, row in enumerate(self._rows):
            fed = row.tokens[row.cached : row.cached + max(spare, NARROW)]
            spare -= len(fed)
            end = row.cached + len(fed)
            guessed = row.guess(guesses - len(fed), least_chance) if end == len(row.tokens) else []
            logits = max(0, end - max(row.wanted, row.cached)) + len(guessed)
            plans.append((Feed(slot, row.adapter, row.cached, fed + guessed, logits), len(fed), guessed))
        plans.sort(key=lambda plan: plan[0].adapter)
        logits = self._forward([feed for feed, _, _ in plans])
        if self._on_gpu:
            best = logits.argmax(-1).tolist()
        else:  # NumPy's is far faster, and a few rows at a time stay in the CPU's cache.
            best = [token for rows in logits.split(4) for token in rows.float().numpy().argmax(-1).tolist()]
        start = 0
        for feed, fed, guessed in plans:
            end = start + feed.logits
            self._rows[feed.slot].advance(fed, guessed, logits[start:end], best[start:end])
            start = end

    def _admit(self) -> None:
        pending = sum(len(row.tokens) - row.cached for row in self._rows)
        # On a GPU a step with a prompt in it cannot replay a graph, so prompts wait to enter together.
        if self._on_gpu and 8 * min(len(self._queue), self._options.batch - len(self._rows)) < len(self._rows):
            return
        following: list[Writer] = []
        while self._queue and pending < self._step_tokens and len(following) < self._options.batch:
            row = self._queue[0]
            if not row.abandoned:
                if not self._fits(len(row.tokens) + HEADROOM):
                    break
                if self._take_prefix(row):
                    self._rows.append(row)
                    pending += len(row.tokens) - row.cached
                else:
                    following.append(row)
            self._queue.popleft()
        self._queue.extendleft(reversed(following))

    def _fits(self, tokens: int) -> bool:
        """Makes room for one more row, unless that would push another out."""
        count, tokens = len(self._rows) + 1, min(tokens, self._room)
        if count == 1 and self.cache.length > 4 * tokens + 1024:
            self._resize(0, 0, [])
        length = self.cache.length if tokens + NARROW < self.cache.length else self._length_for(tokens)
        if count > min(self._options.batch, self._capacity // length):
            return False
        self._grow(tokens, count)
        return count <= self.cache.slots and len(self._rows) == count - 1

    def _length_for(self, tokens: int) -> int:
        """A CPU's cache takes memory only as it fills, so it is made long where that costs no row."""
        ample = not self._on_gpu and 2 * tokens * self._options.batch < self._capacity // 2
        return min(-(-int((2 if ample else 1.25) * tokens + NARROW + 1) // 64) * 64, self._room + NARROW + 1)

    def _grow(self, tokens: int, rows: int) -> None:
        cache = self.cache
        length = cache.length if tokens + NARROW < cache.length else self._length_for(tokens)
        if not rows or (length == cache.length and rows <= cache.slots):
            return
        wanted = self._options.batch if self._on_gpu else max(cache.slots, 2 * rows, rows + len(self._queue))
        slots = min(wanted, self._options.batch, self._capacity // length)
        # A copy needs the old and the new cache at once. Where they would not fit, rows read their tokens again.
        can_copy = slots * length + cache.slots * cache.length <= self._capacity
        for row in self._rows[slots if can_copy else 0 :]:
            row.evict()
        self._queue.extendleft(reversed(self._rows[slots:]))
        del self._rows[slots:]
        self._resize(slots, length, [row.cached for row in self._rows] if can_copy else [])

    def _resize(self, slots: int, length: int, keep: list[int]) -> None:
        self._forward.forget_graphs()
        self.cache.resize(slots, length, keep)

    def _take_prefix(self, row: Writer) -> bool:
        """Copies the longest start that is cached, unless a row is about to read a much longer one.

        Keys and values made under one adapter are wrong under another, so only its own rows can give them.
        """
        donors = [(slot, other) for slot, other in enumerate(self._rows) if other.adapter == row.adapter]
        shared = [(min(shared_length(other.tokens, row.tokens), row.wanted), slot) for slot, other in donors]
        length, slot = max(((min(size, self._rows[slot].cached), slot) for size, slot in shared), default=(0, 0))
        if any(size >= length + WORTH_WAITING for size, _ in shared):
            return False
        if length >= 4:
            self.cache.copy(slot, len(self._rows), length)
            row.cached = length
        return True

    def _release(self) -> list[Writer]:
        released = []
        for slot in reversed(range(len(self._rows))):
            if (row := self._rows[slot]).done or row.abandoned:
                released.append(row)
                last = self._rows.pop()
                if last is not row:
                    self.cache.copy(len(self._rows), slot, last.cached)
                    self._rows[slot] = last
        return released
