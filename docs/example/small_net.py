"""A denoiser network: three convolutions, with a bias for the time and one for the identity."""

from torch import nn


class SmallNet(nn.Module):
    def __init__(self, shape, people, n_inputs, width=32):
        super().__init__()
        self.conv_in = nn.Conv2d(n_inputs * shape[0], width, 3, padding=1)
        self.time_bias, self.identity_bias = nn.Linear(1, width), nn.Embedding(people, width)
        self.head = nn.Sequential(
            nn.SiLU(),
            nn.Conv2d(width, width, 3, padding=1),
            nn.SiLU(),
            nn.Conv2d(width, shape[0], 3, padding=1),
        )

    def forward(self, inputs, time, context):
        bias = self.time_bias(time[:, None]) + self.identity_bias(context.labels) * context.given[:, None]
        return self.head(self.conv_in(inputs) + bias[:, :, None, None])
