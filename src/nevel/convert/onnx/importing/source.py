"""An ONNX file: its message, and the tensors in it or beside it."""

import os
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import numpy_helper

from nevel.convert.errors import ConversionError
from nevel.formats import limits, streams
from nevel.formats.errors import ProtobufError, diagnosis, likely_format

OPSETS = range(7, onnx.defs.onnx_opset_version() + 1)


def opsets_of(owner: onnx.ModelProto | onnx.FunctionProto) -> dict[str, int]:
    """The version of each domain. ONNX's own has two names, of which "" is kept."""
    return {domain_of(each): each.version for each in owner.opset_import}


def domain_of(part: onnx.NodeProto | onnx.OperatorSetIdProto) -> str:
    return "" if part.domain == "ai.onnx" else part.domain


class Source:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name, self._folder = os.fspath(path), Path(path).parent.resolve()
        self.model = self._parse(streams.read_bytes(path, limits.PROTOBUF_BYTES))
        self.opsets = opsets_of(self.model)
        if (opset := self.opsets.get("", 0)) > OPSETS[-1]:
            raise ConversionError(
                f"{self.name}: it has opset {opset}, and nevel reads {OPSETS[0]} to {OPSETS[-1]}."
            )
        self.functions = {(f.domain, f.name, f.overload): f for f in self.model.functions}
        self.initializers = self.initializers_of(self.model.graph)

    def initializers_of(self, graph: onnx.GraphProto) -> dict[str, np.ndarray]:
        dense = {each.name: self.array(each) for each in graph.initializer}
        return dense | {each.values.name: self.filled(each) for each in graph.sparse_initializer}

    def array(self, tensor: onnx.TensorProto) -> np.ndarray:
        place = f"{self.name}: the tensor {tensor.name!r}"
        limits.check_shape(place, tensor.dims)
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            data = self._external(place, {each.key: each.value for each in tensor.external_data})
            tensor = onnx.TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=data)
        try:
            return numpy_helper.to_array(tensor)
        except (ValueError, TypeError, KeyError) as error:
            raise ConversionError(f"{place} is damaged: {error}") from None

    def filled(self, sparse: onnx.SparseTensorProto) -> np.ndarray:
        place = f"{self.name}: the sparse tensor {sparse.values.name!r}"
        limits.check_shape(place, sparse.dims)
        values, indices = self.array(sparse.values), self.array(sparse.indices)
        dense = np.zeros(sparse.dims, values.dtype)
        try:
            dense.flat[
                indices if indices.ndim == 1 else np.ravel_multi_index(indices.T, dense.shape)
            ] = values
        except (ValueError, IndexError) as error:
            raise ConversionError(f"{place} is damaged: {error}") from None
        return dense

    def _parse(self, data: bytes) -> onnx.ModelProto:
        try:
            model = onnx.ModelProto.FromString(data)
        except DecodeError:
            raise ProtobufError(
                f"{self.name}: it is not a readable ONNX model. {diagnosis(data, bytes([8]))}"
            ) from None
        if not (model.graph.output and model.opset_import):
            raise ProtobufError(f"{self.name}: it holds no whole ONNX model. {likely_format(data)}")
        return model

    def _external(self, place: str, entries: dict[str, str]) -> bytes:
        location = entries.get("location", "")
        path = Path(os.path.realpath(self._folder / location.replace("\\", "/").replace("\0", "")))
        if not path.is_relative_to(self._folder):
            raise ConversionError(f"{place} lies in {location!r}, outside the model's folder.")
        if not path.is_file():
            raise ConversionError(f"{place} lies in {location!r}, which is not beside the model.")
        size, span = path.stat().st_size, (entries.get("offset", "0"), entries.get("length", "0"))
        if not all(map(str.isdecimal, span)) or sum(map(int, span)) > size:
            raise ConversionError(
                f"{place} takes {span[1]} bytes from {span[0]} of {location!r}, which has {size}."
            )
        with open(path, "rb") as file:
            file.seek(int(span[0]))
            return file.read(int(entries.get("length", -1)))
