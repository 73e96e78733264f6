"""A LeNet with functional calls, which returns logits and has its own training step."""

import torch
from torch import nn
from torch.nn import functional as F


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(1, 4, 3)
        self.conv2 = nn.Conv2d(4, 6, 2)
        self.fc1 = nn.Linear(54, 20)
        self.fc2 = nn.Linear(20, 5)

    def forward(self, x):
        x = F.max_pool2d(F.relu(self.conv1(x)), 2)
        x = F.avg_pool2d(F.relu(self.conv2(x)), 2)
        x = F.relu(self.fc1(torch.flatten(x, 1)))
        x = F.dropout(x, 0.25, training=self.training)
        return self.fc2(x)


def build():
    net = Net()
    return net, torch.optim.SGD(net.parameters(), lr=0.05), nn.CrossEntropyLoss()


def inputs(rng):
    return rng.normal(size=(8, 1, 16, 16)).astype("float32")


def step(module, optimizer, loss_fn, x, y):
    optimizer.zero_grad()
    loss = loss_fn(module(x), y)
    loss.backward()
    optimizer.step()
    return loss


def predict(module, x):
    module.eval()
    return module(x).softmax(dim=1)
