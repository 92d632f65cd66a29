"""InterpretML's explainable boosting machines (EBMs), as estimators and as JSON files."""

from typing import Any, ClassVar

from whyproof.model.model import Model
from whyproof.readers.interpret.machine import build_machine
from whyproof.readers.interpret.parts import parts_of_document, parts_of_object
from whyproof.readers.library import Library, ModelFile


class Interpret(Library):
    """Its files are those of `to_json`, at any `detail`."""

    package, title = "interpret", "InterpretML"
    classes = (
        *("ExplainableBoostingClassifier", "ExplainableBoostingRegressor"),
        *("DPExplainableBoostingClassifier", "DPExplainableBoostingRegressor"),
    )
    safe_types: ClassVar = {"interpret.glassbox._ebm._ebm": " ".join(classes)}

    def is_fitted(self, source: Any, base: str) -> bool:
        return hasattr(source, "has_fitted_")

    def read_object(self, source: Any, base: str, missing: float | None, data: Any) -> Model:
        return build_machine(parts_of_object(source), type(source).__name__, data)

    def wrote(self, file: ModelFile) -> bool:
        return "ebm" in file.document

    def read_file(self, file: ModelFile, missing: float | None, data: Any) -> Model:
        return build_machine(parts_of_document(file.document), "explainable boosting machine", data)

    def raw_scores(self, source: Any, X: Any, missing: float | None) -> Any:
        return getattr(source, "decision_function", source._predict_score)(X)
