"""DINOv2 on ONNX Runtime: in float32, on accelerators, and on processors without our kernels."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ...runtime.cache import Arrays
from ...runtime.networks import onnx_runtime
from .conversion import Weights
from .converted import ConvertedNetwork

CPU = "CPUExecutionProvider"


class OnnxNetwork(ConvertedNetwork):
    """The network as one ONNX graph.

    Parameters
    ----------
    model : str
    int8 : bool
        Whether the linear layers compute in 8-bit integers, in place of float32.
    provider : str
        One of ONNX Runtime's execution providers.
    """

    def __init__(self, model: str, int8: bool, provider: str = CPU) -> None:
        self._int8, self._provider = int8, provider
        super().__init__(model, "onnx int8" if int8 else "onnx float32")

    def _converted(self, weights: Weights) -> Arrays:
        from .onnx_graph import as_onnx  # onnx is slow to import, and is needed only this once

        return {"graph": as_onnx(weights, self._int8)}

    def _started(self) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        run = self._session.run
        return lambda patches, at: run(None, {"patches": patches, "positions": at})[0].copy()

    @cached_property
    def _session(self) -> Any:
        runtime = onnx_runtime()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.enable_mem_pattern = False  # it would keep a plan for every size of photo
        return runtime.InferenceSession(self._arrays["graph"].tobytes(), options, [self._provider])
