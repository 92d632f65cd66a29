"""Steps that apply a formula to each number: a logarithm, a power, an interpolation.

A formula is a chain of `operations`. `crossings` carries a cut back through one of them, and
`formula_stages` through the chain. `power` and `quantiles` write out the chains of fitted steps,
and `tracing` finds that of a user's function. `drift` bounds a chain's rounding for linear models.
"""
