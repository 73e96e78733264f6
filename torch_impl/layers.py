"""The layers that `torch.nn` lacks, and those of its layers that need a small change.

An image is (rows, channels, height, width), as PyTorch's layers expect. A sequence is
(rows, length, width), and `padding` is (rows, length): True after a text's last token.

An export copies these classes, so they use only `torch` and `nn`, and `extra_repr` gives the
arguments that create each layer.
"""

from typing import Any

import torch
from torch import nn


class Chain(nn.Sequential):
    """Applies its layers in turn, and passes the padding to those that set `takes_padding`."""

    def forward(self, x: torch.Tensor, padding: Any = None) -> torch.Tensor:
        for layer in self:
            x = layer(x, padding) if hasattr(layer, "takes_padding") else layer(x)
        return x


class TextModel(Chain):
    """A network that reads tokens, (rows, length), where 0 fills a text up to that length."""

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:  # type: ignore[override]
        return super().forward(tokens, tokens == 0)


class Residual(nn.Module):
    takes_padding = True

    def __init__(
        self, body: nn.Sequential | None = None, shortcut: nn.Sequential | None = None
    ) -> None:
        super().__init__()
        self.body, self.shortcut = body or Chain(), shortcut or Chain()

    def forward(self, x: torch.Tensor, padding: Any = None) -> torch.Tensor:
        # With a view of its own, each branch's share of the gradient can be watched.
        return self.body(x.view_as(x), padding) + self.shortcut(x.view_as(x), padding)


class Dropout(nn.Module):
    """Dropout that multiplies by a given mask, where `nn.Dropout` would draw a random one."""

    mask: torch.Tensor

    def forward(self, a: torch.Tensor) -> torch.Tensor:
        return a * self.mask if self.training else a


class ChannelsFirst(nn.Module):
    """Turns images of (rows, height, width, channels) into PyTorch's order."""

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return images.movedim(-1, 1)


class UnevenConv2d(nn.Conv2d):
    """A convolution with extra zeros below and to the right. `nn.Conv2d` pads both sides alike."""

    def __init__(self, *arguments: Any, extra: tuple[int, int], **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.extra = extra

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        rows, columns = self.extra
        return super().forward(nn.functional.pad(images, (0, columns, 0, rows)))

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, extra={self.extra}"


class ChannelNorm(nn.LayerNorm):
    """Normalises each pixel's channels."""

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return super().forward(images.movedim(1, -1)).movedim(-1, 1)


class GlobalAvgPool(nn.Module):
    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return images.mean(dim=(2, 3))


class Flatten(nn.Module):
    """Keeps each pixel's channels together, where `nn.Flatten` would keep each channel's pixels."""

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return images.movedim(1, -1).flatten(1)


class Positions(nn.Embedding):
    """Adds a learned vector for each position."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + self.weight[: x.shape[1]]


class LSTM(nn.LSTM):
    """Gives only the hidden state after each token."""

    def forward(self, x: Any) -> Any:  # type: ignore[override]
        return super().forward(x)[0]


class GRU(nn.GRU):
    """Gives only the hidden state after each token."""

    def forward(self, x: Any) -> Any:  # type: ignore[override]
        return super().forward(x)[0]


class SelfAttention(nn.MultiheadAttention):
    """Lets each token attend to the real tokens of its text."""

    takes_padding = True

    def __init__(self, width: int, heads: int) -> None:
        super().__init__(width, heads, bias=False, batch_first=True)

    def forward(self, x: torch.Tensor, padding: torch.Tensor) -> torch.Tensor:  # type: ignore[override]
        return super().forward(x, x, x, key_padding_mask=padding, need_weights=False)[0]

    def extra_repr(self) -> str:
        return f"{self.embed_dim}, heads={self.num_heads}"


class Mean(nn.Module):
    """Takes the mean of the vectors of each text's real tokens."""

    takes_padding = True

    def forward(self, x: torch.Tensor, padding: torch.Tensor) -> torch.Tensor:
        return x.masked_fill(padding[..., None], 0).sum(dim=1) / (~padding).sum(dim=1, keepdim=True)


class Last(nn.Module):
    """Takes the vector of each text's last real token."""

    takes_padding = True

    def forward(self, x: torch.Tensor, padding: torch.Tensor) -> torch.Tensor:
        return x[torch.arange(len(x), device=x.device), (~padding).sum(dim=1) - 1]
