"""Reading other tools' files in ONNX Runtime without the saturation that their weights allow."""

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper


def with_unsigned_weights(model: onnx.ModelProto) -> onnx.ModelProto:
    """The same function with int8 codes and zero points moved up by 128: uint8 x uint8 sums never saturate."""
    shifted = onnx.ModelProto()
    shifted.CopyFrom(model)
    shifted.graph.ClearField("value_info")
    for tensor in shifted.graph.initializer:
        if tensor.data_type == TensorProto.INT8:
            codes = numpy_helper.to_array(tensor).astype(np.int16) + 128
            tensor.CopyFrom(numpy_helper.from_array(codes.astype(np.uint8), tensor.name))
    return shifted
