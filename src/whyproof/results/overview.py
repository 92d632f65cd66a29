"""What a notebook shows of an Explainer."""

from whyproof.model.blackbox import BlackBox
from whyproof.present.notebook import Section, Table, domain_section, notebook_html
from whyproof.settings import Settings


def overview_html(settings: Settings) -> str:
    """Its settings, and what kinds of answer they allow. It holds no row of the data."""
    model, data, limit = settings.model, settings.data, settings.time_limit
    lines = [("Model", model.kind), ("Features", f"{len(model.feature_names):,}")]
    if model.classes is not None or settings.tolerance is not None:
        lines.append(("Prediction", settings.decision_text()))
    lines.append(("Data", "none" if data is None else f"{len(data):,} rows"))
    lines.append(("Time limit", "none" if limit is None else f"{limit:g} s"))
    table = Table((), lines)
    if isinstance(model, BlackBox):
        note = f"Nothing can be proved about a black box: {model.refusal}"
        return notebook_html(Section("given", "Explainer", table, [note]))
    return notebook_html(
        Section("given", "Explainer", table, settings.proof_notes),
        domain_section(settings.statement),
    )
