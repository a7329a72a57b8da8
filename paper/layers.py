"""What the networks' hidden layers hold."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from lumipiv.analysis.page import Block, picture
from lumipiv.analysis.panels import upper
from lumipiv.analysis.tiles import Scale, Tile, tiled
from lumipiv.learning.single_prediction import network_of, predict
from paper.study import Images, Lessons, Study

IN_A_ROW, STRONGEST = 7, 4
OUTPUT = Scale("output, from the channel's least to its most", "viridis", 0, 1)


@torch.no_grad()
def hidden_layers(study: Study) -> list[Block]:
    tested = study.tested(Images())
    image, lit = tested["image"][:1], tested["lit"][:1]
    network = network_of(study.model("paper", Lessons())).paper
    outputs = zip(network.layers, network.outputs(torch.tensor(image)), strict=True)
    hidden = [values[0] for layer, values in outputs if isinstance(layer, nn.Conv2d)][:-1]
    theirs = {f"convolution {n}": one[one.mean((1, 2)).argmax()] for n, one in enumerate(hidden, start=1)}
    return [
        picture(
            tiled(_rows(image[0], theirs)),
            "The paper's network: of each hidden layer, the channel with the greatest mean, as in the paper.",
        ),
        picture(
            tiled(_contributions(hidden[-1], network.layers[-1]), ["u", "v"]),
            "The channels of its 13th convolution that add most to the output, as the 14th weighs them.",
        ),
        picture(
            tiled(_rows(image[0], _our_stages(study, image, lit))),
            "Our model: of each stage, the channel that varies most. Its outputs have either sign.",
        ),
    ]


def _rows(image: np.ndarray, channels: dict[str, torch.Tensor]) -> list[list[Tile]]:
    tiles = [Tile("image", image)]
    for name, one in channels.items():
        tiles.append(Tile(name, ((one - one.min()) / (one.max() - one.min()).clamp_min(1e-12)).numpy(), OUTPUT))
    return [tiles[start : start + IN_A_ROW] for start in range(0, len(tiles), IN_A_ROW)]


def _contributions(hidden: torch.Tensor, last: nn.Conv2d) -> list[list[Tile]]:
    parts = [functional.conv2d(hidden, one[:, None], padding="same", groups=len(hidden)).numpy() for one in last.weight]
    most = max(upper(abs(part), 100) for part in parts)
    scale = Scale("part of the velocity / U", "RdBu_r", -most, most)
    return [
        [Tile(f"channel {one + 1}", part[one], scale) for one in np.argsort(-np.square(part).sum((1, 2)))[:STRONGEST]]
        for part in parts
    ]


def _our_stages(study: Study, image: np.ndarray, lit: np.ndarray) -> dict[str, torch.Tensor]:
    model = study.model("single", Lessons())
    network, outputs = network_of(model, "cpu"), []
    stages = {"local features": network.witness.front}
    stages |= {f"down {level + 1}": one for level, one in enumerate(network.unet.down)}
    stages |= {f"up {level + 1}": one for level, one in reversed(list(enumerate(network.unet.up)))}
    hooks = [one.register_forward_hook(lambda _, __, values: outputs.append(values[0])) for one in stages.values()]
    predict(model, image, lit)
    for hook in hooks:
        hook.remove()
    # The U-Net works on a padded field, of which only the image's part is shown.
    (rows, columns), padded = outputs[0].shape[1:], outputs[1].shape[1:]
    outputs[1:] = [functional.interpolate(one[None], padded)[0, :, :rows, :columns] for one in outputs[1:]]
    return {name: one[one.std((1, 2)).argmax()] for name, one in zip(stages, outputs, strict=True)}
