"""The one question behind every reason: does this box hold a point with another prediction?"""

from whyproof.reasons.oracle.question import Freed, Oracle, Question

__all__ = ["Freed", "Oracle", "Question"]
