"""The search for a few tests that together cover many rows, of which enough are hits.

It is a beam search, as in "Anchors: High-Precision Model-Agnostic Explanations", but it counts real
rows where that samples made-up ones. A rule that is not precise enough yet is judged by its hits
less a multiple of its misses. The beam keeps the best rules for several multiples, since a low one
keeps broad rules that a later test will sharpen, and a high one keeps those that are nearly done.
The best rule is then improved by exchanging one test, or one feature's tests, at a time.

The best of thousands of rules is precise partly by luck. So a rule counts as precise enough only if
a lower confidence bound on its precision (Wilson's) is. Its *merit* is then the discounted number
of its rows. Otherwise the merit is negative, and nearer to zero the more precise the rule is.

Sets of rows are bitsets, so a round costs rules x tests x rows / 64 operations on words.
"""

import math
from collections.abc import Callable, Mapping
from itertools import accumulate, zip_longest
from typing import Any, cast

import numpy as np
from numba import types
from numba.extending import intrinsic

from whyproof.measures.thumb.candidates import Offer
from whyproof.model.arrays import Bools, Longs, Words
from whyproof.model.graphs import pack_cells
from whyproof.runtime.jit import IS_COMPILED, entry_point

#: A miss costs these shares of the hits that it takes to make up for it at the precision asked.
MISS_WEIGHTS = np.array([0.03, 0.1, 0.3, 1.0])
#: The rules that the beam keeps for each weight.
KEPT = 3
BEAM_WIDTH = KEPT * len(MISS_WEIGHTS)
#: The precision of a rule counts as so many standard errors below what its rows show, and so many
#: more for each test, since there are more long rules to get lucky with.
CAUTION, CAUTION_PER_TEST = 1.0, 0.4
#: A test must pay for the reader's trouble: each takes this factor off the rows that a rule covers.
TEST_DISCOUNT = 0.97

#: A rule, as the numbers of its tests.
Tests = tuple[int, ...]
#: What is noted of an extension, which is a rule with one more test. Extensions are of one kind if
#: they add the same feature to the same rule. The last column marks those that are taken.
RULE, TEST, ROWS, HITS, KIND, TAKEN = range(6)


def best_tests(
    offers: Mapping[int, Offer], is_hit: Bools, size: int, precision: float
) -> dict[int, list[Any]]:
    """The tests of the best rule that is found, under the keys of their `offers` and in order."""
    everyone, hits = pack_cells(np.array([np.ones_like(is_hit), is_hit]))
    meeting = np.concatenate([everyone[None], *(offer.rows for offer in offers.values())])
    counts = [1, *(len(offer.tests) for offer in offers.values())]
    features, starts, keys = np.arange(len(counts)).repeat(counts), [*accumulate(counts)], [*offers]
    chosen: dict[int, list[Any]] = {}
    for test in sorted(_BeamSearch(meeting, features, hits, size, precision).best()):
        at = features[test] - 1
        chosen.setdefault(keys[at], []).append(offers[keys[at]].tests[test - starts[at]])
    return chosen


class _BeamSearch:
    """Rules from tests that the `meeting` rows meet, of at most `size` different `features`.

    Test 0 stands for no test: every row meets it, and it alone has the feature 0.
    """

    def __init__(
        self, meeting: Words, features: Longs, hits: Words, size: int, precision: float
    ) -> None:
        self._features, self._size = features, min(size, int(features[-1]))
        self._problem = meeting, features, hits, self._size, precision
        self._scratch = np.empty((2, len(hits)), np.uint64), np.empty(features[-1] + 1, np.int64)
        self._best: Tests = ()
        self._merit = -math.inf

    def best(self) -> Tests:
        """The tests of the best rule that is found."""
        beam: list[Tests] = [()]
        for _ in range(2 * self._size):  # a number can take a bound on each side
            if not (beam := self._extend(beam)):
                break
        merit = -math.inf
        while self._best and self._merit > merit:
            merit = self._merit
            self._extend(self._shortened(self._best))
        return self._best

    def _shortened(self, rule: Tests) -> list[Tests]:
        """The rule without each of its tests, and without all those of each feature."""
        features = {test: int(self._features[test]) for test in rule}
        rests = [tuple(t for t in rule if t != test) for test in rule]
        rests += [tuple(t for t in rule if features[t] != f) for f in features.values()]
        return list(dict.fromkeys(rests))

    def _extend(self, rules: list[Tests]) -> list[Tests]:
        """Try each rule with each further test. Gives the extensions that are worth extending."""
        columns = np.array([[0] * len(rules), *zip_longest(*rules, fillvalue=0)], np.int64)
        found = np.empty((len(rules) * len(self._features), TAKEN + 1), np.int64)
        picks = np.zeros((BEAM_WIDTH, HITS + 1), np.int64)
        merit, at, test = _extend_all(
            *self._problem, columns, self._merit, *self._scratch, found, picks
        )
        if merit > self._merit:
            self._merit, self._best = merit, (*rules[at], test) if test else rules[at]
        # Rules with the same counts are nearly always the same rows, reached in another order.
        distinct = {(rows, hits): (at, test) for at, test, rows, hits in picks[::-1].tolist()}
        return [(*rules[at], test) for at, test in distinct.values() if test]


@intrinsic
def _population_count(_context: Any, _word: Any) -> Any:
    return types.int64(types.uint64), lambda _c, builder, _s, words: builder.ctpop(words[0])


_bit_count = cast(
    Callable[[Any], int], _population_count if IS_COMPILED else lambda word: int(word).bit_count()
)


@entry_point
def _extend_all(
    meeting: Words,
    features: Longs,
    hitting: Words,
    size: int,
    precision: float,
    rules: Longs,
    merit: float,
    sets: Words,
    is_used: Longs,
    found: Longs,
    picks: Longs,
) -> tuple[float, int, int]:
    """The merit, rule and test of the best extension of the columns of `rules`, if it has more.

    `picks` gets the next beam: extensions that are not precise enough, but could yet do better.
    """
    best_rule = best_test = count = 0
    for rule in range(rules.shape[1]):
        for word in range(len(hitting)):
            common = meeting[0, word]
            for place in range(len(rules)):
                common &= meeting[rules[place, rule], word]
            sets[0, word], sets[1, word] = common, common & hitting[word]
        for feature in range(len(is_used)):
            is_used[feature] = 0
        length = used = all_rows = 0
        for place in range(len(rules)):
            test = rules[place, rule]
            length += test > 0
            used += 1 - is_used[features[test]]  # this counts feature 0 too
            is_used[features[test]] = 1
        for test in range(len(features)):
            if used > size and not is_used[features[test]]:
                continue
            rows = hits = 0
            for word in range(len(hitting)):
                rows += _bit_count(meeting[test, word] & sets[0, word])
                hits += _bit_count(meeting[test, word] & sets[1, word])
            if test == 0:
                all_rows = rows
            elif rows == all_rows:
                continue
            if hits == 0 or hits <= merit * precision:
                continue
            tests = length + (test > 0)
            caution = CAUTION + CAUTION_PER_TEST * tests
            squared = caution * caution
            spread = caution * math.sqrt(hits * (rows - hits) / rows + squared / 4)
            wilson = (hits + squared / 2 - spread) / (rows + squared)
            own = (
                rows * math.pow(TEST_DISCOUNT, float(tests)) if wilson >= precision else wilson - 1
            )
            if own > merit:
                merit, best_rule, best_test = own, rule, test
            if own < 0 < test:
                found[count, RULE], found[count, TEST] = rule, test
                found[count, ROWS], found[count, HITS] = rows, hits
                found[count, KIND], found[count, TAKEN] = rule * len(is_used) + features[test], -1
                count += 1

    odds = precision / (1 - precision if precision < 0.98 else 0.02)
    kind = -1
    for pick in range(len(picks)):
        weight, top, top_score = pick // KEPT, -1, -math.inf
        for at in range(count):
            # Only the best test of each feature counts, so that the beam holds different rules.
            if found[at, KIND] == kind:
                found[at, TAKEN] = (pick - 1) // KEPT
            hits = found[at, HITS]
            score = hits - MISS_WEIGHTS[weight] * odds * (found[at, ROWS] - hits)
            if score > top_score and found[at, TAKEN] != weight and hits > merit * precision:
                top, top_score = at, score
        if top >= 0:
            kind = found[top, KIND]
            for column in range(picks.shape[1]):
                picks[pick, column] = found[top, column]
    return merit, best_rule, best_test
