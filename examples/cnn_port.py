"""cnn_keras.py, line by line. `check` finds a bug and a convention."""

from torch import nn
from torch.nn import functional


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(1, 16, 3, stride=2, padding=1)
        self.conv2 = nn.Conv2d(16, 32, 3)
        self.hidden = nn.Linear(32 * 6 * 6, 64)
        self.norm = nn.LayerNorm(64)
        self.output = nn.Linear(64, 10)

    def forward(self, x):
        x = self.conv1(x).relu()
        x = functional.max_pool2d(self.conv2(x).relu(), 2)
        return self.output(self.norm(self.hidden(x.flatten(1))).relu())


def build():
    return Net()
