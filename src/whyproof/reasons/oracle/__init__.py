"""The one question behind every reason: whether a box holds a point with another prediction.

`question` is the interface, on `boxes` of cells. Every witness passes `replay`, the source's own
arithmetic. One graph is searched by `reach`. An ensemble goes through these steps:

- `goals` relaxes "another prediction" to a score in whole numbers;
- `ensemble` picks the means to reach it or to prove that nothing does: `walks` in the trees, or
  `cutting` them down to the box and laying them out as a `table` of bitsets;
- `branching` searches a table, in `frames`, by `probing`, `splitting` and `climbing`;
- `referee` settles what the relaxation leaves open: ties, rounding, and a target class.
"""

from whyproof.reasons.oracle.question import Freed, Oracle, Question

__all__ = ["Freed", "Oracle", "Question"]
