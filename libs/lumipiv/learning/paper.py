"""The network of "Experimental velocity data estimation for imperfect particle images using machine learning"."""

from collections.abc import Iterator

import torch
from torch import nn
from torch.nn import functional

MULTIPLE = 20  # of the sides that its poolings divide

# Table 2. A pair is a convolution's side and filters, a positive number a max pooling, and a negative one an
# upsampling.
TABLE = (
    *((5, 32), (5, 32), 5, (5, 32), (5, 32), 2, (5, 32), (5, 32), 2, (3, 16), (3, 16)),
    *(-2, (5, 32), (5, 32), -2, (5, 32), (5, 32), -5, (5, 32), (5, 2)),
)


class PaperNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers, channels = nn.ModuleList(), 1
        for row in TABLE:
            if isinstance(row, int):
                self.layers.append(nn.MaxPool2d(row) if row > 0 else nn.Upsample(scale_factor=-row))
            else:
                convolution = nn.Conv2d(channels, channels := row[1], row[0], padding="same")
                # The paper names no first weights. These are Keras's, whose names its table has.
                nn.init.xavier_uniform_(convolution.weight)
                nn.init.zeros_(convolution.get_parameter("bias"))
                self.layers.append(convolution)

    def outputs(self, images: torch.Tensor) -> Iterator[torch.Tensor]:
        """Of each row of the table in turn, for images (N, H, W), which are padded to a multiple of 20."""
        values = functional.pad(images[:, None], (0, -images.shape[2] % MULTIPLE, 0, -images.shape[1] % MULTIPLE))
        for layer in self.layers:
            values = layer(values)
            if isinstance(layer, nn.Conv2d) and layer is not self.layers[-1]:
                values = values.relu_()
            yield values

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """The velocity at each pixel, (N, 2, H, W)."""
        *_, velocity = self.outputs(images)
        return velocity[..., : images.shape[1], : images.shape[2]].float()
