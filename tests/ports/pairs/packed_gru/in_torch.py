"""A bidirectional GRU that skips padding by packing its sequences."""

import numpy as np
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(24, 6, padding_idx=0)
        self.gru = nn.GRU(6, 7, bidirectional=True, batch_first=True)
        self.fc = nn.Linear(14, 3)

    def forward(self, tokens):
        x = self.embedding(tokens)
        x = pack_padded_sequence(x, (tokens != 0).sum(1), batch_first=True, enforce_sorted=False)
        _, hidden = self.gru(x)
        return self.fc(torch.cat([hidden[0], hidden[1]], dim=1))


def build():
    return Reader()


def inputs(rng):
    lengths = rng.integers(2, 9, size=(6, 1))
    return rng.integers(1, 24, size=(6, 9)) * (np.arange(9) < lengths)
