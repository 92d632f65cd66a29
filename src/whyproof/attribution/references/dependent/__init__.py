"""References under which what is known changes the distribution of the unknown features.

`columns` turns values into states and normal scores, `mixture` fits their joint distribution,
`drawing` draws from it given what is known, `games` averages the model over those draws, and
`conditional` has the two classes that users see.
"""
