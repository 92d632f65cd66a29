"""The search for a few tests that together cover many rows, of which enough are hits.

It is a beam search, as in "Anchors: High-Precision Model-Agnostic Explanations", but it counts real
rows where that samples made-up ones. A rule that is not precise enough yet is judged by its hits
less a multiple of its misses. The beam keeps the best rules for several multiples, since a low one
keeps broad rules that a later test will sharpen, and a high one keeps those that are nearly done.
The best rule is then improved by exchanging one test, or one feature's tests, at a time.

The best of thousands of rules is precise partly by luck. So a rule counts as precise enough only if
a lower confidence bound on its precision is.
"""

from typing import Any, NamedTuple

import numpy as np

from whyproof.model.arrays import Floats, Longs, Words

#: A miss costs these shares of the hits that it takes to make up for it at the precision asked.
MISS_WEIGHTS = (0.03, 0.1, 0.3, 1.0)
#: The rules that the beam keeps for each weight.
KEPT = 3
#: The precision of a rule counts as so many standard errors below what its rows show, and so many
#: more for each test, since there are more long rules to get lucky with.
CAUTION, CAUTION_PER_TEST = 1.0, 0.4
#: A test must pay for the reader's trouble: each takes this factor off the rows that a rule covers.
TEST_DISCOUNT = 0.97


class Conjunction(NamedTuple):
    """Tests by their numbers, the `rows` that meet them all, and the rule's `merit`.

    If the rule is precise enough, the merit is the discounted number of those rows. Otherwise it is
    negative, and nearer to zero the more precise the rule is.
    """

    tests: frozenset[int]
    rows: Words
    merit: float


class BeamSearch:
    """Rules from tests that the `meeting` rows meet, of at most `size` different `features`."""

    def __init__(
        self,
        meeting: Words,
        features: Longs,
        everyone: Words,
        hits: Words,
        size: int,
        precision: float,
    ) -> None:
        self._meeting, self._features, self._size = meeting, features, size
        self._everyone, self._hits, self._precision = everyone, hits, precision
        self._hitting = meeting & hits

    def best(self) -> list[int]:
        """The tests of the best rule that is found."""
        best = self._rule(frozenset())
        beam = [best] * (best.merit < 0 and len(self._meeting) > 0)
        for _ in range(2 * self._size):  # a number can take a bound on each side
            if not beam:
                break
            covered, hits = self._extensions(beam)
            best = max(best, self._extended(beam, self._merits(beam, covered, hits)), key=_merit)
            beam = self._promising(beam, covered, hits, best)
        return sorted(self._improved(best).tests)

    def _promising(
        self, beam: list[Conjunction], covered: Longs, hits: Longs, best: Conjunction
    ) -> list[Conjunction]:
        """The extensions that are worth extending again: they could still beat the `best`."""
        is_open = (hits > max(best.merit * self._precision, 0)) & (
            self._merits(beam, covered, hits) < 0
        )
        odds = self._precision / max(1 - self._precision, 1 / 50)
        chosen: dict[bytes, Conjunction] = {}
        for weight in MISS_WEIGHTS:
            scores = np.where(is_open, hits - weight * odds * (covered - hits), -np.inf)
            # Only the best test of each feature counts, so that the beam holds different rules.
            order = np.argsort(-scores, axis=None, kind="stable")[: np.count_nonzero(is_open)]
            parents, tests = np.divmod(order[: 64 * KEPT], scores.shape[1])
            kinds = parents * (self._features.max() + 1) + self._features[tests]
            for at in np.sort(np.unique(kinds, return_index=True)[1])[:KEPT].tolist():
                parent, test = beam[parents[at]], int(tests[at])
                rows = parent.rows & self._meeting[test]
                chosen.setdefault(rows.tobytes(), Conjunction(parent.tests | {test}, rows, -1.0))
        return list(chosen.values())

    def _improved(self, best: Conjunction) -> Conjunction:
        """Drop a test, or all of one feature's, and add the best test, while that does no harm."""
        while best.tests:
            features = {test: int(self._features[test]) for test in best.tests}
            dropped = [{test} for test in sorted(features)]
            dropped += [
                {t for t in features if features[t] == f} for f in sorted({*features.values()})
            ]
            rests = [
                self._rule(tests) for tests in dict.fromkeys(best.tests - each for each in dropped)
            ]
            if (shorter := max(rests, key=_merit)).merit >= best.merit:
                best = shorter
                continue
            exchanged = self._extended(rests, self._merits(rests, *self._extensions(rests)))
            if exchanged.merit <= best.merit:
                break
            best = exchanged
        return best

    def _extensions(self, rules: list[Conjunction]) -> tuple[Longs, Longs]:
        """Shape (rules, tests): the rows and hits with one more test, or 0 if it is no use."""
        covered, hits = np.zeros((2, len(rules), len(self._meeting)), dtype=np.int64)
        for at, rule in enumerate(rules):
            used = set(self._features[list(rule.tests)].tolist())
            is_full = len(used) >= self._size
            tests = np.flatnonzero(np.isin(self._features, list(used))) if is_full else slice(None)
            covered[at, tests] = _count(self._meeting[tests] & rule.rows)
            hits[at, tests] = _count(self._hitting[tests] & rule.rows)
            is_idle = covered[at] == _count(rule.rows)
            covered[at, is_idle] = hits[at, is_idle] = 0
        return covered, hits

    def _extended(self, rules: list[Conjunction], merits: Floats) -> Conjunction:
        """The best of the rules with one more test."""
        at, test = divmod(int(merits.argmax()), merits.shape[1])
        rule = rules[at]
        return Conjunction(
            rule.tests | {test}, rule.rows & self._meeting[test], float(merits[at, test])
        )

    def _rule(self, tests: frozenset[int]) -> Conjunction:
        rows = np.bitwise_and.reduce([self._everyone, *self._meeting[list(tests)]])
        return Conjunction(
            tests, rows, float(self._merit_of(len(tests), _count(rows), _count(rows & self._hits)))
        )

    def _merits(self, rules: list[Conjunction], covered: Longs, hits: Longs) -> Floats:
        """Of each rule with each further test."""
        return self._merit_of(np.array([[len(rule.tests) + 1] for rule in rules]), covered, hits)

    def _merit_of(self, tests: Any, covered: Longs, hits: Longs) -> Floats:
        caution = CAUTION + CAUTION_PER_TEST * tests
        squared, spread = caution**2, hits * (covered - hits) / np.maximum(covered, 1)
        wilson = (hits + squared / 2 - caution * np.sqrt(spread + squared / 4)) / (
            covered + squared
        )
        return np.where(wilson >= self._precision, covered * TEST_DISCOUNT**tests, wilson - 1)


def _merit(rule: Conjunction) -> float:
    return rule.merit


def _count(rows: Words) -> Longs:
    return np.bitwise_count(rows).sum(axis=-1, dtype=np.int32)
