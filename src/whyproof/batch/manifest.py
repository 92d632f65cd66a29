"""What an explainer's results depend on, so that a batch resumes only under the same settings."""

from whyproof.explainer import Explainer
from whyproof.model.blackbox import BlackBox
from whyproof.runtime.fingerprint import compared_fields, fingerprint

#: Training rows whose scores stand for a black box.
PROBES = 256

_ARGUMENTS = ("threshold", "class_names", "tolerance", "time_limit")


def explainer_fingerprints(explainer: Explainer) -> dict[str, str]:
    """A digest of each argument of the explainer that can change a result."""
    model = explainer.model
    arguments = {
        "the model": model,
        "the training data": explainer.data,
        "the domain": [compared_fields(each, but="feature") for each in explainer._settings.domain],
        **{name: getattr(explainer, name) for name in _ARGUMENTS},
    }
    if isinstance(model, BlackBox) and explainer.data is not None:
        scores = model.scores(explainer.data.take(slice(PROBES)))
        arguments["the model"] = model.kind, model.classes, scores
    return {name: fingerprint(value) for name, value in arguments.items()}
