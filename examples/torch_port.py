"""keras_model.py, line by line. `check` finds five differences."""

import torch
from torch import nn


def build():
    module = nn.Sequential(
        nn.Linear(6, 8),
        nn.BatchNorm1d(8),
        nn.ReLU(),
        nn.Dropout(0.2),
        nn.Linear(8, 1),
        nn.Sigmoid(),
    )
    return module, torch.optim.Adam(module.parameters()), nn.BCELoss()
