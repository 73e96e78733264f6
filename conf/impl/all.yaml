defaults:
  - scratch
  - keras
  - torch

# If one of these frameworks is not installed, the other implementations still train.
keras:
  skip_if_missing: true
torch:
  skip_if_missing: true
