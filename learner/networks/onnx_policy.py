"""Converts a policy to ONNX once, and then binds new weights into that graph."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import onnx
import tensorflow as tf
import tf2onnx
from tf2onnx.handler import tf_op

from ..private_apis import freeze_variables

_OPSET = 17


@tf_op("BroadcastArgs")
class _BroadcastShapes:
    """tf2onnx lacks this operator, which TF-Agents' deterministic policies use."""

    @classmethod
    def version_9(cls, graph: Any, node: Any, **_: Any) -> None:
        def make(kind: str, *inputs: str, **attributes: int) -> str:
            return graph.make_node(kind, list(inputs), attributes).output[0]

        first, second = (make("Cast", shape, to=onnx.TensorProto.INT64) for shape in node.input)
        both = make("Shape", make("Expand", make("ConstantOfShape", first), second))
        graph.replace_inputs(node, [both])
        node.type = "Cast"
        node.set_attr("to", graph.get_dtype(node.output[0]))


class OnnxPolicy:
    def __init__(
        self,
        act: Callable[..., dict[str, tf.Tensor]],
        inputs: Sequence[tf.TensorSpec],
        names: Sequence[str] = (),
    ) -> None:
        """`act` takes one tensor for each of `inputs`. The graph's inputs get their `names`."""
        self._act, self.inputs = act, list(inputs)
        self._names = names or [spec.name for spec in inputs]
        self._model: Any = None

    def act(self, *inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        return self._act(*inputs)

    def _convert(self) -> None:
        inputs = self.inputs
        traced = tf.function(self._act, autograph=False).get_concrete_function(*inputs)
        by_handle = {id(variable.handle): variable for variable in traced.variables}
        variables = {
            inner.name: by_handle[id(handle)]
            for handle, inner in traced.graph.captures
            if id(handle) in by_handle
        }
        frozen = freeze_variables(traced)
        graph = frozen.graph.as_graph_def()
        for node in graph.node:
            if (variable := variables.get(f"{node.name}:0")) is not None:
                node.op = "Placeholder"  # The converter would fold a constant into its neighbours.
                del node.attr["value"]
                node.attr["shape"].shape.CopyFrom(variable.shape.as_proto())
        names = [*self._names, *sorted(traced.structured_outputs)]
        ends = [tensor.name for tensor in (*frozen.inputs, *frozen.outputs)]
        logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)
        self._model = tf2onnx.convert.from_graph_def(
            graph,
            input_names=[*ends[: len(inputs)], *variables],
            output_names=ends[len(inputs) :],
            tensors_to_rename=dict(zip(ends, names, strict=True)),
            opset=_OPSET,
        )[0]
        weights = [node for node in self._model.graph.input if node.name in variables]
        self._variables = {node.name: variables[node.name] for node in weights}
        for node in weights:
            self._model.graph.input.remove(node)

    def serialize(self) -> bytes:
        """A whole ONNX model with the weights as they are now."""
        if self._model is None:
            self._convert()
        model = onnx.ModelProto()
        model.CopyFrom(self._model)
        for name, variable in self._variables.items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(variable.numpy(), name))
        return model.SerializeToString()
