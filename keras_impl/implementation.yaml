# What the harness knows about this implementation: see lockstep/core/implementations.py.
title: Keras
order: 2
requires: [keras, tensorflow]
line: {color: "#d55e00", width: 2.8, dashes: dashed}
export_suffixes: [.keras]
baseline: model.fit
conventions: {}
