"""Every table and figure of the two publications, computed and set beside the print."""

from os import PathLike
from pathlib import Path

from whyproof.examples import counterexamples, exam, experiments, uniqueness
from whyproof.examples.ledger import Ledger


def reproduce(
    diagrams: str | PathLike[str] | None = None, figures: str | PathLike[str] | None = None
) -> str:
    """Compute the published results of both publications in exact arithmetic.

    Parameters
    ----------
    diagrams
        A folder with the authors' five diagrams, their rows and scores, which adds section 6.
    figures
        A folder for the pictures, which is made if need be. Without it none is drawn.

    Returns
    -------
    str
        The tables, each printed value beside the computed one and marked "ok", "ERRATUM" or
        "DIFFERS", and a last line that counts those.
    """
    published = None if diagrams is None else experiments.read_diagrams(Path(diagrams))
    ledger = Ledger(None if figures is None else Path(figures))
    ledger.heading("Refutation of Shapley Values for XAI - Additional Evidence", "=")
    ledger.say('Each column "printed" gives the published values of the computed column before it.')
    counterexamples.first_classifier(ledger)
    counterexamples.second_classifier(ledger)
    counterexamples.first_family(ledger)
    counterexamples.second_family(ledger)
    counterexamples.third_family(ledger)
    studies = experiments.decision_trees(ledger)
    if published is not None:
        experiments.decision_diagrams(ledger, published)
    experiments.variations(ledger, studies)
    ledger.heading("The uniqueness of SHAP depends on how you handle external information", "=")
    uniqueness.screening_example(ledger)
    uniqueness.counterclaim(ledger)
    exam.trained_model(ledger)
    ledger.heading("Summary", "=")
    if published is None:
        ledger.say("Section 6 was left out: it needs the authors' diagrams, by --diagrams DIR.")
    if figures is None:
        ledger.say("No pictures were drawn: name a folder for them with --figures DIR.")
    return ledger.text()
