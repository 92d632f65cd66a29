"""CatBoost's estimators and files, all by way of its JSON export."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from whyproof.errors import UnsupportedModel
from whyproof.model.model import Model
from whyproof.readers.catboost.export import converted, exported, read_document
from whyproof.readers.library import Library, ModelFile
from whyproof.runtime.garbage import collection_paused


class CatBoost(Library):
    """Its files are JSON, or .cbm, which only the library itself can open."""

    package, title = "catboost", "CatBoost"
    classes = ("CatBoostClassifier", "CatBoostRegressor", "CatBoostRanker", "CatBoost")
    binary_starts = (b"CBM1",)
    safe_types: ClassVar = {"catboost.core": " ".join(classes)}

    def is_fitted(self, source: Any, base: str) -> bool:
        return source.is_fitted()

    @collection_paused()
    def read_object(self, source: Any, base: str, missing: float | None, data: Any) -> Model:
        if source.get_text_feature_indices() or source.get_embedding_feature_indices():
            raise UnsupportedModel(
                "CatBoost's text and embedding features are not read; leave them out."
            )
        is_regressor = base == "CatBoostRegressor"
        exponent = is_regressor and source._get_default_prediction_type() == "Exponent"
        return replace(read_document(exported(source), data, exponent), kind=type(source).__name__)

    def wrote(self, file: ModelFile) -> bool:
        return "features_info" in file.document

    def read_file(self, file: ModelFile, missing: float | None, data: Any) -> Model:
        is_binary = file.content.startswith(self.binary_starts)
        return read_document(converted(file.content) if is_binary else file.document, data)

    def raw_scores(self, source: Any, X: Any, missing: float | None) -> Any:
        import catboost

        predict = catboost.CatBoost.predict  # a ranker's own method takes fewer arguments
        raw = predict(source, X, prediction_type="RawFormulaVal", thread_count=1)
        # A class that was named but absent in training has a column of -inf, and no trees.
        return raw[:, ~np.isneginf(raw).all(axis=0)] if raw.ndim == 2 else raw

    def is_estimator(self, source: Any) -> bool:
        return type(source).__name__ != "CatBoost"

    def needs_all_labels(self, source: Any) -> bool:
        return bool(source.get_cat_feature_indices())

    def column_names(self, source: Any) -> list[str] | None:
        names = source.feature_names_  # where training gave none, they are the columns' numbers
        return None if all(map(str.isdigit, names)) else list(names)
