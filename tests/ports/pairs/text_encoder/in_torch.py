"""An nn.TransformerEncoder, given token ids and a padding mask."""

import numpy as np
import torch
from torch import nn


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(30, 12)
        layer = nn.TransformerEncoderLayer(12, 2, 20, dropout=0.0, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        self.classifier = nn.Linear(12, 3)

    def forward(self, tokens, mask):
        x = self.encoder(self.embedding(tokens), src_key_padding_mask=mask == 0)
        return self.classifier(x[:, 0])


def build():
    net = Encoder()
    optimizer = torch.optim.AdamW(net.parameters(), lr=1e-3, weight_decay=0.004)
    return net, optimizer, nn.CrossEntropyLoss()


def inputs(rng):
    mask = (np.arange(8) < rng.integers(3, 8, size=(6, 1))).astype("int64")
    return rng.integers(1, 30, size=(6, 8)) * mask, mask
