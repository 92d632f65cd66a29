"""Rules of thumb: short rules that usually hold on the data, and are never proofs."""
