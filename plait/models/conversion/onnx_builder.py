"""Builds ONNX graphs one operator at a time."""

from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

#: The domain of ONNX Runtime's own operators.
CONTRIB_DOMAIN = "com.microsoft"


class GraphBuilder:
    """Collects inputs, nodes and constants. A tensor is referred to by its name."""

    def __init__(self) -> None:
        self._inputs: list[onnx.ValueInfoProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []
        self._tensor_names = (f"v{index}" for index in count())

    def add_input(self, name: str, *shape: int | str | None, dtype: int = TensorProto.INT64) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, dtype, shape))
        return name

    def add_node(self, operator: str, *inputs: Any, output_count: int = 1, **attributes: Any) -> Any:
        """Return the output's name, or a list of names if `output_count > 1`.

        Each of `inputs` is a tensor's name, or an array-like that becomes a constant.
        """
        output_names = [next(self._tensor_names) for _ in range(output_count)]
        input_names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        self._nodes.append(helper.make_node(operator, input_names, output_names, **attributes))
        return output_names if output_count > 1 else output_names[0]

    def save_graph(self, path: Path, *output_names: str, min_external_bytes: int = 1024) -> None:
        """Write the graph to `path`, and constants of at least `min_external_bytes` to `<path>.weights`."""
        outputs = [helper.make_empty_tensor_value_info(name) for name in output_names]
        model = helper.make_model(
            helper.make_graph(self._nodes, "plait", self._inputs, outputs, self._constants),
            opset_imports=[helper.make_opsetid("", 18), helper.make_opsetid(CONTRIB_DOMAIN, 1)],
            ir_version=9,
        )
        # External weights may exceed 2 GB, and are memory-mapped when loaded.
        onnx.save_model(
            model,
            path,
            save_as_external_data=True,
            location=f"{path.name}.weights",
            size_threshold=min_external_bytes,
        )

    def _add_constant(self, value: Any) -> str:
        self._constants.append(numpy_helper.from_array(np.asarray(value), next(self._tensor_names)))
        return self._constants[-1].name
