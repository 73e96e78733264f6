"""Two simple recurrent layers that take time first."""

from torch import nn


class Elman(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn1 = nn.RNN(3, 10)
        self.rnn2 = nn.RNN(10, 6, nonlinearity="relu")
        self.fc = nn.Linear(6, 2)

    def forward(self, x):
        x, _ = self.rnn1(x)
        x, _ = self.rnn2(x)
        return self.fc(x[-1])


def build():
    return Elman()


def inputs(rng):
    return rng.normal(size=(7, 5, 3)).astype("float32")


def adapt(x):
    return x.swapaxes(0, 1)
