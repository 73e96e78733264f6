"""A bidirectional LSTM of two layers that reads each direction's final state."""

import torch
from torch import nn


class Sentiment(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(20, 6)
        self.lstm = nn.LSTM(6, 8, num_layers=2, bidirectional=True, batch_first=True)
        self.fc = nn.Linear(16, 1)

    def forward(self, tokens):
        _, (hidden, _) = self.lstm(self.embedding(tokens))
        last = torch.cat([hidden[-2], hidden[-1]], dim=1)
        return self.fc(last).sigmoid()


def build():
    return Sentiment()


def inputs(rng):
    return rng.integers(0, 20, size=(5, 7))
