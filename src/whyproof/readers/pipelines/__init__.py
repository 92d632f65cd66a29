"""The steps of a scikit-learn Pipeline, folded exactly into the original columns.

`steps` turns the fitted steps into a `circuit` of `stages`, each a function of one column.
`columns` cuts every raw column into cells on which all that follows from it is constant, and
`nodes` restates the tests of the final estimator on those cells. `fold` ties these together.
"""
