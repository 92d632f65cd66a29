"""The Explainer: one model, and every question about it. The work is done in `calls`."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import FrozenInstanceError, replace
from operator import attrgetter
from typing import Any

import pandas as pd

from whyproof.attribution.orderings.ordering import Ordering
from whyproof.attribution.references.reference import Reference
from whyproof.calls.attributing import Attributor
from whyproof.calls.auditing import Auditor
from whyproof.calls.cases import CaseReader
from whyproof.calls.checking import Checker
from whyproof.calls.flips import flip_rates, flips
from whyproof.calls.interacting import InteractionRequest
from whyproof.calls.measuring import Measurer
from whyproof.calls.reason_codes import CodeChooser
from whyproof.calls.reasoning import Reasoner
from whyproof.calls.recourse import Adviser
from whyproof.calls.rules_of_thumb import ThumbRuleFinder
from whyproof.calls.worked_tables import WorkedTables
from whyproof.model.blackbox import BlackBox
from whyproof.model.domain import DomainStatement
from whyproof.model.model import Model
from whyproof.results.answers import Contrast, Reason, Relevance
from whyproof.results.attribution import Attribution
from whyproof.results.audit import Audit
from whyproof.results.check import Check
from whyproof.results.game import Game
from whyproof.results.importance import Importance
from whyproof.results.interactions import Interactions
from whyproof.results.overview import overview_html
from whyproof.results.recourse import Options
from whyproof.results.rule_of_thumb import RuleOfThumb
from whyproof.results.strength import Strength
from whyproof.settings import Settings, checked_settings

Groups = Mapping[str, Sequence[str]] | None


class Explainer:
    """Attribution, proved reasons and audits for one model.

    It cannot be changed and holds no current row. It may be shared by threads, and pickled.

    A set of features is sufficient if fixing them at the row's values forces the prediction over
    the whole domain. A reason is a minimal sufficient set, and a contrast is a minimal set whose
    change can alter the prediction. A `row` is a Series, a dict, a sequence or a one-row frame.

    Parameters
    ----------
    source
        A `Model`, or anything that `load` takes. A function of a frame, or an estimator with no
        reader, is a black box: it needs `data`, and gets attribution only.
    data
        Training or other representative rows. They are the default background, and narrow the
        domain: missing stays only in columns that have it, and integer and boolean columns keep
        their type.
    domain
        `{name: (low, high)}` or `{name: [values]}`: what a freed feature ranges over. By default,
        all that the model accepts. `"data"`, for all features or as one's limit, is the range or
        the categories that `data` holds. In `[-8, -7, (0, 83)]` the single values are special
        codes. A row's own value is always in it.
    threshold
        `{class: p}`: of two classes, predict this one when its probability exceeds `p`. A bare
        number is for the second class.
    class_names
        `{label: name}`: what classes are called in text, plots and the report. Fields keep the
        source's labels, and an argument that gives a class takes either.
    tolerance
        How far a regressor's prediction may move and still be the same. Reasons need it.
    offset
        The column that is added to the margin, as `base_margin`, `init_score` or `baseline` is, or
        a list with one for each class. It is no feature: it is part of the base value, and proofs
        hold it fixed. `data` and the rows to explain must have it.
    time_limit
        Seconds for each question about one row, or `None`. Compiling is not counted.
    n_jobs
        Threads to use. `None` is one for each core, but a black box is then called from one only.
    """

    # Other parts of whyproof may use these. Users may not.
    _settings: Settings
    _attributor: Attributor
    _reasoner: Reasoner
    _adviser: Adviser
    _measurer: Measurer
    _thumb_rule_finder: ThumbRuleFinder
    _code_chooser: CodeChooser
    _auditor: Auditor
    _checker: Checker
    _worked_tables: WorkedTables

    def __init__(
        self,
        source: Any,
        data: Any = None,
        *,
        domain: Mapping[str, Any] | str | None = None,
        threshold: float | Mapping[Any, float] | None = None,
        class_names: Mapping[Any, str] | None = None,
        tolerance: float | None = None,
        offset: Any = None,
        time_limit: float | None = 10.0,
        n_jobs: int | None = None,
    ) -> None:
        self.__setstate__(
            checked_settings(
                source, data, domain, threshold, tolerance, time_limit, n_jobs, class_names, offset
            )
        )

    @property
    def model(self) -> Model | BlackBox:
        """The model as it was read."""
        return self._settings.model

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The user's original columns."""
        return self.model.feature_names

    @property
    def domain(self) -> DomainStatement:
        """What each freed feature ranges over, in words. A row's own values are added to it."""
        return self._settings.statement

    @property
    def threshold(self) -> Any:
        """A number for the second class, `{label: number}` for the first, or `None`."""
        return self._settings.threshold_argument()

    @property
    def class_names(self) -> dict[Hashable, str]:
        """The names that were given to classes, by label."""
        return dict(self._settings.class_names.names)

    # The other arguments, as they were checked.
    data = property(attrgetter("_settings.data"))
    tolerance = property(attrgetter("_settings.tolerance"))
    time_limit = property(attrgetter("_settings.time_limit"))
    n_jobs = property(attrgetter("_settings.n_jobs"))

    def attribute(
        self,
        X: Any,
        *,
        reference: Reference | None = None,
        ordering: Ordering | None = None,
        output: str = "score",
        groups: Groups = None,
        exact: bool = False,
        samples: int | None = None,
        seed: int = 0,
    ) -> Attribution:
        """Each feature's average change of the output, over the orders in which it is learnt.

        Parameters
        ----------
        X
            The rows to explain.
        reference
            What stands in for unknown features. By default `Uniform` for a discrete classifier,
            `TreePath` for the additive score of trees, and otherwise `Background` on `data`.
        ordering
            The distribution over orders. By default `Symmetric`: the Shapley value.
        output
            "score" (`model.score`), "probability" or "label". A numeric class counts as its
            number, and text classes as a 0/1 indicator each.
        groups
            `{name: features}`: columns that become known together and get one value.
        exact
            Compute in fractions, and refuse rather than sample.
        samples
            Where values must be sampled, the least number of orders to draw: for each distinct
            background row when the output is evaluated on a `Background`, and otherwise in all.
        seed
            Fixes the draws. A row's values do not depend on the other rows or on `n_jobs`.

        Returns
        -------
        Attribution
            With `standard_errors` if, and only if, it was sampled.
        """
        return self._attributor.attribute(
            X, reference, ordering, output, groups, exact, samples, seed
        )

    def interactions(
        self, X: Any, *, reference: Reference | None = None, groups: Groups = None
    ) -> Interactions:
        """Each row's Shapley values of the score, split into what features do alone and in pairs.

        They come from the model's structure, and are never sampled. So the score must be a sum of
        trees or of linear terms. A result holds at most 1 GiB; `whyproof.batch` streams any more.

        Parameters
        ----------
        X, groups
            As for `attribute`.
        reference
            `TreePath`, `Background`, `Independent` or `Uniform`, with the default of `attribute`.
        """
        return InteractionRequest(self._settings, reference, groups).answer(self._attributor, X)

    def game(
        self,
        row: Any,
        reference: Reference | None = None,
        output: str = "score",
        *,
        groups: Groups = None,
        target: Hashable = None,
    ) -> Game:
        """The expected output for one row, as a function of the features that are known.

        Parameters
        ----------
        row
            A Series, a dict, a flat sequence or a one-row frame.
        reference, output, groups
            As for `attribute`.
        target
            Where there is an output per class: the class to take, by default the predicted one.

        Returns
        -------
        Game
            Its values are computed on demand, and never sampled.
        """
        return self._attributor.game(row, reference, output, groups, target)

    def why(
        self,
        row: Any,
        smallest: bool = False,
        costs: Mapping[str, float] | None = None,
        *,
        groups: Groups = None,
    ) -> Reason:
        """A reason for the row's prediction.

        Parameters
        ----------
        smallest
            Find one with the fewest features.
        costs
            Find the cheapest one. Features that are not listed cost 1.
        groups
            Features that are freed or fixed as one, and then count and are named as one.

        Returns
        -------
        Reason
            Always sufficient. If time ran out, its `minimal` or `optimal` is false.
        """
        return self._reasoner.why(row, smallest, costs, groups)

    def why_not(
        self,
        row: Any,
        smallest: bool = False,
        costs: Mapping[str, float] | None = None,
        keep: Iterable[str] = (),
        target: Any = None,
        within: int | None = None,
        *,
        groups: Groups = None,
    ) -> Contrast | None:
        """A contrast: features whose change alters the prediction, with an example.

        Parameters
        ----------
        smallest, costs
            Find one with the fewest features, or the cheapest. Unlisted features cost 1.
        keep
            Features that may not change.
        target
            The class that must win.
        within
            The most features that may change: a bound on the l0 distance.
        groups
            As for `why`. The contrast's `changes` name the members that change.

        Returns
        -------
        Contrast or None
            Minimal and optimal relative to `keep`, `target` and `within`, unless time ran out
            and its flags are false. `None` proves that there is none.

        Raises
        ------
        TimeLimit
            If time ran out before an example or a proof of none was found.
        """
        return self._reasoner.why_not(row, smallest, costs, keep, target, within, groups)

    def recourse(
        self,
        row: Any,
        *,
        keep: Iterable[str] = (),
        up: Iterable[str] = (),
        down: Iterable[str] = (),
        limits: Mapping[str, float] | None = None,
        order: Iterable[tuple[str, str]] | None = None,
        linked: Iterable[tuple[str, str]] | None = None,
        distance: str = "percentile",
        costs: Mapping[str, float] | None = None,
        within: int | None = None,
        target: Any = None,
        count: int = 1,
    ) -> Options:
        """The nearest allowed changes that alter the prediction, nearest first. It needs `data`.

        New values lie in the domain and within what `data` holds. Whole numbers stay whole, nothing
        becomes missing, and special codes are neither left nor entered.

        Parameters
        ----------
        keep, up, down
            Features that may not change, only rise, and only fall.
        limits
            `{name: most}`: how far a number may move, in its own units.
        order
            Pairs `(a, b)` for which `a <= b` must hold. By default, every pair that neither `data`
            nor the row breaks. `()` takes no relation from `data`, and so no links either.
        linked
            Pairs whose values must occur together in the row or in `data`. By default, the pairs
            with a category of which `data` lacks a combination that chance would make common.
        distance, costs
            The sum over the changed features of cost times shift. Unlisted features cost 1. A shift
            is the share of `data` passed ("percentile"), or of the column's "range". A new category
            shifts by 1.
        within
            The most features that may change.
        target
            The class that must win, or for a regressor "higher" or "lower".
        count
            How many options. None changes all the features of an earlier one.

        Returns
        -------
        list of Option
            An empty list proves that there is none. After a time-out the last is not `optimal`, or
            the list is not `complete`.

        Raises
        ------
        TimeLimit
            If time ran out before an option or a proof of none was found.
        """
        request = self._adviser.request(
            **{"keep": keep, "up": up, "down": down, "limits": limits, "order": order},
            **{"linked": linked, "distance": distance, "costs": costs, "within": within},
            **{"target": target, "count": count},
        )
        return self._adviser.recourse(row, request)

    def counterexample(self, row: Any, features: Iterable[str]) -> pd.DataFrame | None:
        """An example with another prediction that agrees with the row on `features`.

        Returns
        -------
        DataFrame or None
            `None` proves the features sufficient.

        Raises
        ------
        TimeLimit
            If time ran out before an example or a proof of none was found.
        """
        return self._reasoner.counterexample(row, features)

    def reasons(self, row: Any) -> Iterator[Reason]:
        """All reasons, lazily. Each step has the full time limit, and may raise `TimeLimit`."""
        return self._reasoner.reasons(row)

    def contrasts(self, row: Any) -> Iterator[Contrast]:
        """All contrasts, lazily. Each step has the full time limit, and may raise `TimeLimit`."""
        return self._reasoner.contrasts(row)

    def relevance(self, row: Any, smallest: bool = False, *, groups: Groups = None) -> Relevance:
        """Which features are in some reason, and which in every one.

        Parameters
        ----------
        smallest
            Count only the reasons with the fewest features.
        groups
            As for `why`.

        Returns
        -------
        Relevance
            Features that were not settled in time are `undecided`.
        """
        return self._reasoner.relevance(row, smallest, groups)

    def importance(self, row: Any, measure: str) -> Importance:
        """A score for each feature that is zero exactly if the feature is irrelevant.

        Parameters
        ----------
        measure
            `"frequency"`: the share of reasons that hold the feature. `"responsibility"`: one
            over the size of the smallest such reason. `"sufficiency"`: its Shapley value in the
            game that is 1 on sufficient sets and 0 elsewhere.

        Raises
        ------
        TimeLimit
            If time ran out. The scores depend on all reasons, so there is no partial answer.
        """
        return self._reasoner.importance(row, measure)

    def strength(self, row: Any, features: Iterable[str], *, groups: Groups = None) -> Strength:
        """The share of comparison rows that get this row's prediction, given its `features`.

        It is measured, not proved. The comparison rows are `data`, or a fixed draw of 1,000 of
        them. With `groups`, `features` names groups too.
        """
        return self._measurer.strength(row, features, groups)

    def rule_of_thumb(self, row: Any, *, size: int = 4, precision: float = 0.95) -> RuleOfThumb:
        """A short rule that the row meets, under which rows usually get its prediction.

        It is measured, not proved. It needs `data`, and works on black boxes too.

        Parameters
        ----------
        size
            The most features that get a condition. Each scores in favour of the prediction.
        precision
            The share of the covered rows that should get the prediction.

        Returns
        -------
        RuleOfThumb
            The broadest such rule that a search of one part of `data` finds, with its precision
            and coverage on the other part.
        """
        return self._thumb_rule_finder.rule_of_thumb(row, size, precision)

    def reason_codes(
        self,
        X: Any,
        attribution: Any = None,
        *,
        top: int = 4,
        groups: Groups = None,
        never: Iterable[str] = (),
        only: Any = None,
        details: Mapping[str, str | Mapping[Any, str]] | None = None,
    ) -> pd.DataFrame:
        """For each row, a few features or groups to cite as the reasons for its prediction.

        Each scores in favour of the prediction and is proved relevant. Among those, the set is the
        strongest that a search finds, and never weaker than the best-scoring ones. It needs `data`.

        Parameters
        ----------
        attribution, groups, only
            As for `audit`. A group's name can be the wording of a letter.
        top
            How many codes a row gets, where so many qualify.
        never
            Features or groups that may not be cited.
        details
            Your words for a feature's values: a text such as "an income of {:,.0f}", or a dict of
            texts by value, with `None` for missing and `...` for all other ordinary values.

        Returns
        -------
        DataFrame
            The `prediction`; `code_1` and so on, in the attribution's order; `detail_1` and so on,
            the row's values in words; the codes' `strength`; and `withheld`, the codes in `never`
            that would have been cited.
        """
        return self._code_chooser.reason_codes(X, attribution, top, groups, never, only, details)

    def audit(
        self,
        X: Any,
        attribution: Any = None,
        *,
        top: int = 4,
        codes: Any = None,
        groups: Groups = None,
        never: Iterable[str] = (),
        only: Any = None,
        thorough: bool = False,
    ) -> Audit:
        """Check each row's reason codes against the proofs and, with `data`, for their strength.

        Parameters
        ----------
        X
            The rows to check.
        attribution
            An `Attribution`, a `shap.Explanation`, a frame or an array, for the same rows in the
            same order. By default `attribute(X)`. With an output per class, the predicted
            class's is checked. Scores that belong to other rows, another class or another model
            are refused.
        top
            How many features a ranking cites, as reason codes do.
        codes
            In place of an attribution, the codes that were sent: a frame like that of
            `reason_codes`, or a list of names for each row.
        groups
            `{name: features}`: columns that count as one. By default those of the `attribution`.
        never
            Features or groups that may not be cited. A ranking passes over them, no set that the
            codes are compared with holds one, and sent codes that do are refused.
        only
            Keep only the rows with this prediction.
        thorough
            Decide the relevance of every feature until `time_limit`, and not only what tests need.

        Returns
        -------
        Audit
            A test is undecided where the search did not settle it, or where rounding or sampling
            error could reverse it.
        """
        audit = self._auditor.audit(X, attribution, top, codes, groups, never, only, bool(thorough))
        return replace(audit, _measurer=self)

    def check_ignores(self, features: Iterable[str], *, gap: float = 0.0) -> Check:
        """Whether changing only these features never changes the prediction, in the whole domain.

        With a `gap`, two rows refute it only if their probabilities also differ by more than that.
        """
        return self._checker.ignores(features, gap)

    def check_monotone(self, feature: str, increasing: bool = True, *, target: Any = None) -> Check:
        """Whether the score never falls, or never rises, as the feature's number rises.

        The score is that of the class `target`, by default the second of two. Missing values and
        special codes are no numbers here.
        """
        return self._checker.monotone(feature, increasing, target)

    def check_rule(self, conditions: Mapping[str, Any], prediction: Any) -> Check:
        """Whether every point of the domain that meets the conditions gets the prediction.

        They are written like `domain`, or are a `Rule`. A regressor has its `tolerance`.
        """
        return self._checker.rule(conditions, prediction)

    def check_agrees(self, other: Any, *, gap: float = 0.0) -> Check:
        """Whether another model on the same columns predicts the same everywhere in the domain.

        `other` is an Explainer, or a source, which gets this one's threshold. With a `gap`, a row
        refutes it only if the two probabilities also differ by more than that.
        """
        return self._checker.agrees(other, gap)

    def flips(self, X: Any, features: Iterable[str]) -> pd.Series:
        """For each row: whether changing only these features can change its prediction.

        Both answers are proved. It is missing where time ran out, or within a rounding margin.
        """
        return flips(self._reasoner, X, features)

    def flip_rates(self, X: Any, features: Iterable[str], by: Any) -> pd.DataFrame:
        """`flips`, counted for each value of `by`: a column of `X`, or one value for each row.

        Returns
        -------
        DataFrame
            The `rows`, how many of them are `flips` and `undecided`, and the `rate` of flips.
        """
        return flip_rates(self._reasoner, X, features, by)

    def subset_table(self, row: Any) -> pd.DataFrame:
        """Every set of features, smallest first, and what fixing or changing it does.

        Returns
        -------
        DataFrame
            `features`; whether fixing them is `sufficient`, and minimally so, a `reason`; whether
            changing them `can_change` the prediction, and minimally so, a `contrast`.
        """
        return self._worked_tables.subset_table(row)

    def adversarial_table(self, row: Any, within: int | None = None) -> pd.DataFrame:
        """Every point of the domain, with its l0 distance from the row.

        A numeric feature takes one value from each interval that the model tells apart.

        Parameters
        ----------
        within
            List only the points that differ from the row in at most so many features.

        Returns
        -------
        DataFrame
            The index holds the points: `table.index.to_frame()` gives them as rows. The columns
            are the `prediction`, the `changed` features, their number as `distance`, and whether
            the point is `adversarial`, that is, gets another prediction. It is `minimal` if no
            part of the changed features can do that, and `smallest` if no fewer features can.
        """
        return self._worked_tables.adversarial_table(row, within)

    def contribution_table(
        self,
        row: Any,
        *,
        reference: Reference | None = None,
        ordering: Ordering | None = None,
        output: str = "score",
        target: Hashable = None,
        exact: bool = True,
    ) -> pd.DataFrame:
        """Each feature's marginal contribution to every coalition of the others.

        Parameters
        ----------
        reference, ordering, output, exact
            As for `attribute`, but fractions are the default.
        target
            Where there is an output per class: the class to take, by default the predicted one.

        Returns
        -------
        DataFrame
            The `feature`; the `coalition`; the average output `before` and `after` the feature
            joins it; the difference, its `contribution`; the `weight`, which is the chance that
            just this coalition comes before the feature; and their product, `weighted`, whose
            sum over a feature's lines is its value.
        """
        return self._worked_tables.contribution_table(
            row, reference, ordering, output, target, exact
        )

    def __setattr__(self, name: str, value: object) -> None:
        raise FrozenInstanceError(
            f"an Explainer cannot be changed, so {name} cannot be set; make a new Explainer."
        )

    def __delattr__(self, name: str) -> None:
        raise FrozenInstanceError(f"an Explainer cannot be changed, so {name} cannot be deleted.")

    def __getstate__(self) -> Settings:
        """A pickle leaves out what has been prepared."""
        return self._settings

    def __setstate__(self, settings: Settings) -> None:
        attributor, reasoner = Attributor(settings), Reasoner(settings)
        reader, measurer = CaseReader(attributor), Measurer(attributor)
        vars(self).update(
            _settings=settings,
            _attributor=attributor,
            _reasoner=reasoner,
            _adviser=Adviser(settings, reasoner),
            _measurer=measurer,
            _thumb_rule_finder=ThumbRuleFinder(attributor),
            _code_chooser=CodeChooser(reader, reasoner, measurer),
            _auditor=Auditor(reader, reasoner, measurer),
            _checker=Checker(settings),
            _worked_tables=WorkedTables(attributor, reasoner),
        )

    def __repr__(self) -> str:
        return f"<Explainer of {self.model!r}>"

    def _repr_html_(self) -> str:
        return overview_html(self._settings)


def explainer_with(settings: Settings) -> Explainer:
    """An explainer for settings that have been checked."""
    explainer = object.__new__(Explainer)
    explainer.__setstate__(settings)
    return explainer
