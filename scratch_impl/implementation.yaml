# What the harness knows about this implementation: see lockstep/core/implementations.py.
order: 1
line: {color: "#56b4e9", width: 6.0, dashes: solid}  # the widest, so that others can lie on it
