"""A vision transformer as a LightningModule, scheduled once a batch."""

import lightning
import torch
from torch import nn
from torch.nn import functional as F


class ViT(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.patch_embed = nn.Conv2d(3, 16, 4, stride=4)
        self.cls_token = nn.Parameter(0.02 * torch.randn(1, 1, 16))
        self.pos_embed = nn.Parameter(0.02 * torch.randn(1, 10, 16))
        self.block = nn.TransformerEncoderLayer(
            16, 2, 24, 0.0, "gelu", layer_norm_eps=1e-6, batch_first=True, norm_first=True
        )
        self.norm = nn.LayerNorm(16, eps=1e-6)
        self.head = nn.Linear(16, 4)

    def forward(self, x):
        x = self.patch_embed(x).flatten(2).transpose(1, 2)
        x = torch.cat([self.cls_token.expand(len(x), -1, -1), x], dim=1) + self.pos_embed
        return self.head(self.norm(self.block(x))[:, 0])

    def training_step(self, batch, batch_idx):
        x, y = batch
        return F.cross_entropy(self(x), y)

    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), lr=0.05)
        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=20, gamma=0.5)
        return [optimizer], [{"scheduler": scheduler, "interval": "step"}]


def build():
    return ViT()


def inputs(rng):
    return rng.normal(size=(6, 3, 12, 12)).astype("float32")
