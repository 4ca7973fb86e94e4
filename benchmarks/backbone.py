"""DINOv2 against torch, ONNX Runtime and OpenVINO out of the box, and against our other paths.

Each runs on one thread, on the same pixels. The peers are given one fixed size of photo, and their
time to export, quantise and compile is not counted. The runtimes take turns, so that a slow spell
of the machine hits them alike; each gets the best of its rounds.
"""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch

import mimseg
from mimseg.features import Dinov2
from mimseg.runtime.networks import has_bfloat16, normalised, onnx_runtime

from ._timing import data_folder, timed

N_PHOTOS, N_ROUNDS = 3, 5


def peers(backbone: Dinov2, example: np.ndarray, folder: Path) -> dict[str, Callable]:
    """Return functions from a (1, 3, H, W) batch to its tokens."""
    runtime, module = onnx_runtime(), backbone.torch_module()
    sys.modules["openvino_telemetry"] = None  # or importing OpenVINO reports its use to Intel
    import openvino
    from onnxruntime.quantization import quantize_dynamic

    exact, small = str(folder / "float32.onnx"), str(folder / "int8.onnx")
    torch.set_num_threads(1)
    torch.onnx.export(module, torch.from_numpy(example), exact, input_names=["x"], dynamo=False)
    quantize_dynamic(exact, small, op_types_to_quantize=["MatMul"])

    def in_torch(model: torch.nn.Module, dtype: torch.dtype = torch.float32) -> Callable:
        return torch.inference_mode()(lambda x: model(torch.from_numpy(x).to(dtype))[0].float())

    def in_onnx_runtime(file: str) -> Callable:
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1
        session = runtime.InferenceSession(file, options)
        return lambda x: session.run(None, {"x": x})[0]

    def in_openvino(file: str) -> Callable:
        compiled = openvino.Core().compile_model(file, "CPU", {"INFERENCE_NUM_THREADS": 1})
        return lambda x: compiled(x)[0]

    found = {
        "torch": in_torch(module),
        "torch, `quantize_dynamic`": in_torch(torch.ao.quantization.quantize_dynamic(module)),
        "ONNX Runtime": in_onnx_runtime(exact),
        "ONNX Runtime, `quantize_dynamic`": in_onnx_runtime(small),
        "OpenVINO": in_openvino(exact),
        "OpenVINO, on ONNX Runtime's int8 file": in_openvino(small),
    }
    if has_bfloat16("cpu"):
        found["torch, bfloat16"] = in_torch(backbone.torch_module().bfloat16(), torch.bfloat16)
    return found


def main(folder: Path) -> None:
    """Print the table."""
    images = mimseg.datasets.load_msrc21(data_folder("msrc21"), "val").images
    photos = [photo for photo in images if photo.shape == images[0].shape][::10][:N_PHOTOS]
    ours, exact = (
        Dinov2(n_jobs=1, device="cpu"),
        Dinov2(n_jobs=1, device="cpu", precision="float32"),
    )

    def batch(photo: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(normalised(ours.resized(photo))[None])

    def loop(peer: Callable, photos: list[np.ndarray]) -> list[np.ndarray]:
        return [np.asarray(peer(batch(photo)))[0, 1:] for photo in photos]

    runners = {
        "`Dinov2()`": ours,
        '`Dinov2(device="CPUExecutionProvider")`': Dinov2(n_jobs=1, device="CPUExecutionProvider"),
        '`Dinov2(precision="float32")`': exact,
    } | {name: partial(loop, peer) for name, peer in peers(ours, batch(photos[0]), folder).items()}
    rounds = [
        {name: timed(partial(run, photos), 1) for name, run in runners.items()}
        for _ in range(N_ROUNDS)
    ]
    best = {name: min(each[name][0] for each in rounds) / len(photos) for name in runners}
    truth = np.reshape(rounds[0]["torch"][1], (-1, ours.architecture.n_channels))
    print("| | ms a photo | Ratio | Mean cosine to torch's tokens |\n|---|--:|--:|--:|")
    for name, seconds in best.items():
        tokens = np.reshape(rounds[0][name][1], truth.shape)
        cosines = np.vecdot(tokens, truth) / np.linalg.norm([tokens, truth], axis=2).prod(axis=0)
        ratio = seconds / best["`Dinov2()`"]
        print(f"| {name} | {1000 * seconds:.0f} | {ratio:.2f} | {cosines.mean():.4f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
