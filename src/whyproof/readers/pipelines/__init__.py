"""Folding the steps of a scikit-learn Pipeline into the user's original columns.

**Problem.** The final estimator tests columns that the steps have derived. Explanations must name
the original, *raw*, columns, and a proof must hold for the Pipeline's own floating-point results.

**Idea.** Each derived column that is read here is a function of one raw column. So a test on it is
a test on that column, and the trees keep their shape.

1. `transformers` turns the fitted steps into a `Dataflow` of stages, such as one subtraction.
2. The estimator's cuts are carried back through the stages, from last to first. A monotone stage
   finds the last input on the near side of each cut by bisection over the floats, and a stage
   with jumps adds its own cuts.
3. `raw_cells` sends one value of each interval, or each label, forward through the stages. That
   gives the estimator's cells for each raw cell, or shows that some step refuses it.
4. `model.restating` rewrites each test of the estimator as the raw cells that go left.

**Example.** An imputer fills in 30, a scaler computes (age - 40) / 10, and a tree tests z <= 0.5.
The cut 0.5 goes back to about 5 and then to about 45: to the last float whose *rounded* result
passes the test. The raw cells are missing, age <= 45 and age > 45. Missing becomes z = -1, so the
first two go left.

**Why it is sound.** Rounding never reverses the order of two numbers, so each stage is monotone
between its own cuts in floating point too. By induction from the last stage, every test has one
outcome on a whole raw cell, and one value of the cell shows which. This holds for one arithmetic,
which follows from the types of the columns; `folded_model` guards against rows of other types.

**Cost.** At most 64 evaluations for each cut and stage, on all cuts at once. Then each raw cell
goes once through the stages of its column.
"""
