import json
from dataclasses import dataclass

import pytest
import torch
from torch import nn

import hypergraph
from hypergraph import Network
from hypergraph.data.rooms import render
from hypergraph.networks.blocks import frozen
from hypergraph.networks.token_head import TokenHead
from hypergraph.networks.unet import UNet
from hypergraph.training.optimiser import Optimiser, orthogonalise, schedule


def test_unet_has_the_papers_size_less_the_biases_that_batch_norm_cancels():
    network = UNet().build(3, 8)
    biases = sum(m.num_features for m in network.modules() if isinstance(m, nn.BatchNorm2d))
    assert sum(weight.numel() for weight in network.parameters()) + biases == 1_117_336


@dataclass
class Own(Network, kind="test.own"):
    """Unlike the built-in ones: it shrinks, and has frozen, unused and depthwise weights."""

    widths: tuple[int, int] = (6, 12)

    def build(self, inputs, outputs):
        a, b = self.widths
        module = nn.Sequential(
            nn.Conv2d(inputs, a, 3, 2, 1),
            nn.Conv2d(a, a, 3, padding=1, groups=a),
            nn.ReLU(),
            nn.Conv2d(a, b, 1).requires_grad_(False),
            nn.Conv2d(b, outputs, 1),
        )
        module.unused = nn.Parameter(torch.ones(2, 2, 3, 3))
        return module


@pytest.mark.parametrize(
    "network", [UNet(4), TokenHead(4), Own()], ids=lambda network: network.kind
)
class TestEveryNetwork:
    @pytest.mark.parametrize("shape", [(1, 16, 16), (2, 33, 47), (1, 9, 140)])
    def test_any_size_has_gradients_and_freezes_to_the_same_function(self, network, shape):
        module = network.build(5, 2).to(memory_format=torch.channels_last)
        x = torch.rand(shape[0], 5, *shape[1:])
        module(x).square().mean().backward()
        gradients = [w.grad for w in module.parameters() if w.grad is not None]
        assert gradients and all(gradient.isfinite().all() for gradient in gradients)
        expected = module.eval()(x)
        assert expected.shape[:2] == (shape[0], 2)
        torch.testing.assert_close(frozen(module)(x), expected)

    def test_it_learns_is_recorded_reopens_and_exports(self, network, rooms, tiny, tmp_path):
        options = tiny | {"steps": 80, "other_steps": 2, "edges": "rgb,hsv,ah", "tasks": "sseg"}
        run = hypergraph.fit(rooms / "labeled", tmp_path / "run", **options | {"network": network})
        record = json.loads((run.path / "run.json").read_text())["settings"]["network"]
        assert record["kind"] == network.kind and record["settings"].keys() == vars(network).keys()
        reopened = hypergraph.Run(run.path)
        assert reopened.settings.network.fingerprint == network.fingerprint
        assert hypergraph.evaluate(reopened, rooms / "test")["sseg"]["rgb-sseg"]["miou"] > 30
        assert hypergraph.fit(rooms / "labeled", run.path, **vars(reopened.settings)).finished
        with pytest.raises(ValueError, match="network was"):
            hypergraph.fit(rooms / "labeled", run.path, **options | {"network": UNet(3)})

        pytest.importorskip("onnxscript")
        hypergraph.export(run, tmp_path / "m.onnx")
        session = pytest.importorskip("onnxruntime").InferenceSession(tmp_path / "m.onnx")
        image = render(1, (75, 41))[0]
        found = session.run(None, {"image": image[None]})[0][0]
        assert (found == run.predict([image])[0]["sseg"]).mean() > 0.99

    def test_a_warm_start_keeps_all_but_the_first_layer(self, network):
        parent, module = network.build(3, 2).state_dict(), network.build(7, 2)
        network.warm_start(module, parent, rgb_first=True)
        state = module.state_dict()
        (first,) = [name for name in parent if not parent[name].equal(state[name])]
        assert state[first][:, :3].equal(parent[first])


def test_networks_that_cannot_be_recorded_or_found_are_refused():
    class Unnamed(Own):
        pass

    for network, message in (
        (Unnamed(), "names its kind"),
        (Own, "instance"),
        ("resnet", "must be pretrained, unet"),
        (Own(widths=print), "plain data"),
        ({"kind": "elsewhere.net", "settings": {}}, "import the code"),
    ):
        with pytest.raises(ValueError, match=message):
            hypergraph.Settings(network=network)


def test_orthogonalise_evens_out_singular_values():
    torch.manual_seed(0)
    matrix = torch.randn(16, 144) * torch.logspace(-4, -3, 16)[:, None]
    values = torch.linalg.svdvals(orthogonalise(matrix))
    assert values.min() > 0.6 and values.max() < 1.3
    assert not orthogonalise(torch.zeros(4, 9)).any()


def test_optimiser_fits_a_small_problem():
    torch.manual_seed(0)
    network, x = TokenHead(width=2).build(3, 1), torch.rand(4, 3, 8, 8)
    target = (x[:, :1] - x[:, 1:2]).roll(1, 3)
    optimiser = Optimiser(network, 0.05, torch.float32)
    for step in range(100):
        (loss := (network(x) - target).abs().mean()).backward()
        optimiser.step(torch.tensor(schedule(step, 100)))
    assert loss < target.abs().mean() / 2
