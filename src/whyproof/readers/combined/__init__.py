"""scikit-learn's estimators that combine others: calibration, voting, bagging and stacking.

1. `members` reads each member as a model of its own, behind any steps that come before the
   combination, and checks it against its source.
2. `estimators` says how each kind combines their outputs, as `model.decision.quantities`.
3. `shared_columns` gives each column the cells of all members together.
4. `assembly` puts all graphs into one model, in which each member keeps sums of its own.
"""
