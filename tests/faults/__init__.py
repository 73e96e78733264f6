"""Implementations with a mistake in them, plugged in as any user's would be."""

BATCH_SIZE = 32
LATE_STEP = 901
SLIGHTLY = 1 + 1e-4
