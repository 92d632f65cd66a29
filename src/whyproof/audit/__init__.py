"""Where an attribution contradicts the proofs."""
