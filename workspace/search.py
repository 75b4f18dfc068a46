"""Keyword search by BM25, in English and Chinese."""

import sqlite3
from collections import Counter
from collections.abc import Iterable

from ..debate.cases import terms

MOST_QUERY_WORDS = 48
COMMON_TEXTS = 2000
"""A word in more texts than this says little and is slow to rank, so a query leaves it out."""


class KeywordIndex:
    def __init__(self, texts: Iterable[str]) -> None:
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        self._db.execute("CREATE VIRTUAL TABLE texts USING fts5(words, content='', tokenize='porter unicode61')")
        self._counts = Counter[str]()
        for number, words in enumerate(map(_words, texts)):
            self._db.execute("INSERT INTO texts (rowid, words) VALUES (?, ?)", (number, " ".join(words)))
            self._counts.update(set(words))

    def search(self, text: str, count: int) -> list[int]:
        """The numbers of the best matches, the best first."""
        words = sorted(set(_words(text)), key=lambda word: (self._counts[word] or COMMON_TEXTS, word))
        words = [word for word in words if self._counts[word] <= COMMON_TEXTS][:MOST_QUERY_WORDS]
        query = " OR ".join(f'"{word}"' for word in words)
        ranked = "SELECT rowid FROM texts WHERE texts MATCH ? ORDER BY rank LIMIT ?"
        return [number for (number,) in self._db.execute(ranked, (query, count))] if words else []


def _words(text: str) -> list[str]:
    return [term for term in terms(text) if term[0].isalnum()]
