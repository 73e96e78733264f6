"""Mutation testing of the verdict: compare `scratch_impl` with copies that differ by one token."""
