"""Mutation testing of the verdict: `scratch_impl` with one token changed, beside the original."""
