defaults:
  - scratch
  - keras
  - torch
