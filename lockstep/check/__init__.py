"""`check` and `convert`: what a user's model computes, and why that differs from what it should.

`check.py` is the place to start reading. It sends a hand-written network to `handwritten`, and
takes two models through the stages in `ports` and `training`.
"""
