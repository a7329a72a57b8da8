"""A model of single images gives the same fields through a server."""

import numpy as np
import pytest
from single_models import filmed, streak_model

import lumipiv


def test_single_images_are_measured_and_streamed_as_they_are_here(client):
    model, frames = streak_model(), filmed(3).frames.values.reshape(3, 96, 128)
    here = lumipiv.measure(frames, model=model)
    assert np.allclose(client.measure(frames, model=model).u, here.u, atol=1e-5, equal_nan=True)
    for answers in client.stream(frames, model=model), lumipiv.stream(frames, server=client, model=model):
        fields = [answer.dataset() for answer in answers]
        assert [int(field.sequence) for field in fields] == [0, 1, 2]
        assert np.allclose([field.v for field in fields], here.v, atol=1e-5, equal_nan=True)
        assert np.allclose(fields[0].x, here.x)
    with pytest.raises(lumipiv.LumipivError, match="frames and not pairs"):
        list(client.stream([frames[:2]], model=model))
