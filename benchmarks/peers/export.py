"""Makes the ONNX and OpenVINO forms of a model, with sentence-transformers' own tools."""

from collections.abc import Callable
from pathlib import Path

import nncf
import openvino
from sentence_transformers import CrossEncoder, SentenceTransformer, export_dynamic_quantized_onnx_model


def create_exporter(
    model_type: str, name: str, directory: str
) -> Callable[[tuple[list[str], list[str]]], None]:
    model_class = SentenceTransformer if model_type == "encoder" else CrossEncoder

    def export_model(samples: tuple[list[str], list[str]]) -> None:
        original = model_class(name, device="cpu")
        original.save_pretrained(directory)
        onnx = model_class(directory, backend="onnx")
        onnx.save_pretrained(directory)
        export_dynamic_quantized_onnx_model(onnx, "avx512_vnni", directory, file_suffix="int8")
        model_class(directory, backend="openvino").save_pretrained(directory)
        # As export_static_quantized_openvino_model does, but on local text: it insists on a hub's data set.
        file = Path(directory, "openvino", "openvino_model.xml")
        graph = openvino.Core().read_model(file)
        names = [port.any_name for port in graph.inputs]
        texts = (
            zip(*samples, strict=True)
            if model_type == "reranker"
            else ([text] for texts in samples for text in texts)
        )
        batches = [
            original.tokenizer(*inputs, truncation=True, max_length=256, return_tensors="np")
            for inputs in texts
        ]
        calibration = nncf.Dataset([{name: batch[name] for name in names} for batch in batches])
        quantized = nncf.quantize(graph, calibration, model_type=nncf.ModelType.TRANSFORMER)
        openvino.save_model(quantized, file.with_name("openvino_model_int8.xml"))

    return export_model
