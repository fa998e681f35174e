"""Serializes a policy that is written in TensorFlow as an ONNX model, which actors can run.

Converting is slow, so it is done once, with the weights left out. Each new set of weights is then
put into a copy of that graph.
"""

import logging
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import onnx
import tensorflow as tf
import tf2onnx
from tf2onnx.handler import tf_op

from ..private_apis import freeze_variables

_OPSET = 17


class _Template(NamedTuple):
    """An ONNX model without its weights, and the variable that belongs under each missing name."""

    model: onnx.ModelProto
    variables: dict[str, tf.Variable]


class OnnxPolicy:
    """A policy's function, with the means to publish it.

    Attributes:
        inputs: The spec of each argument of `act`.
    """

    def __init__(
        self, act: Callable[..., dict[str, tf.Tensor]], inputs: Sequence[tf.TensorSpec]
    ) -> None:
        """Wraps the function. Nothing is converted until the first `serialize`.

        Args:
            act: Takes one tensor for each of `inputs`, and returns the columns of a row by name.
                It must draw no random numbers, but take noise as an input.
            inputs: Their specs. `sluice_core.policies.policy` has the names that actors can feed.
        """
        self.inputs = list(inputs)
        self._act = act
        self._input_names = [spec.name for spec in inputs]
        self._template: _Template | None = None

    def act(self, *inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        """Runs the policy in TensorFlow."""
        return self._act(*inputs)

    def serialize(self) -> bytes:
        """Returns a whole ONNX model with the current weights."""
        if self._template is None:
            self._template = self._convert()
        model = onnx.ModelProto()
        model.CopyFrom(self._template.model)
        for name, variable in self._template.variables.items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(variable.numpy(), name))
        return model.SerializeToString()

    def _convert(self) -> _Template:
        traced = tf.function(self._act, autograph=False).get_concrete_function(*self.inputs)
        variables = _variables_by_tensor_name(traced)
        frozen = freeze_variables(traced)
        graph = frozen.graph.as_graph_def()
        _replace_with_placeholders(graph, variables)

        input_tensors = [tensor.name for tensor in frozen.inputs]
        output_tensors = [tensor.name for tensor in frozen.outputs]
        output_names = sorted(traced.structured_outputs)  # TensorFlow flattens a dict by its keys.
        new_names = dict(zip(input_tensors, self._input_names, strict=True))
        new_names.update(zip(output_tensors, output_names, strict=True))
        logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)
        model, _ = tf2onnx.convert.from_graph_def(
            graph,
            input_names=[*input_tensors, *variables],
            output_names=output_tensors,
            tensors_to_rename=new_names,
            opset=_OPSET,
        )

        weight_inputs = [value for value in model.graph.input if value.name in variables]
        for value in weight_inputs:
            model.graph.input.remove(value)
        return _Template(model, {value.name: variables[value.name] for value in weight_inputs})


def _variables_by_tensor_name(function: Any) -> dict[str, tf.Variable]:
    """The variables that a concrete function reads, by their tensors' names in its graph."""
    by_handle = {id(variable.handle): variable for variable in function.variables}
    return {
        inner_tensor.name: by_handle[id(handle)]
        for handle, inner_tensor in function.graph.captures
        if id(handle) in by_handle
    }


def _replace_with_placeholders(graph: Any, variables: dict[str, tf.Variable]) -> None:
    """Makes the frozen variables inputs. The converter would fold constants into their users."""
    for node in graph.node:
        variable = variables.get(f"{node.name}:0")
        if variable is not None:
            node.op = "Placeholder"
            del node.attr["value"]
            node.attr["shape"].shape.CopyFrom(variable.shape.as_proto())


@tf_op("BroadcastArgs")
class _BroadcastArgs:
    """Teaches tf2onnx an operator that it lacks, and that TF-Agents' deterministic policies use."""

    @classmethod
    def version_9(cls, graph: Any, node: Any, **_: Any) -> None:
        """Finds the broadcast of two shapes by expanding a tensor of the first to the second."""

        def add_node(operator: str, *inputs: str, **attributes: int) -> str:
            return graph.make_node(operator, list(inputs), attributes).output[0]

        first, second = (add_node("Cast", shape, to=onnx.TensorProto.INT64) for shape in node.input)
        expanded = add_node("Expand", add_node("ConstantOfShape", first), second)
        graph.replace_inputs(node, [add_node("Shape", expanded)])
        node.type = "Cast"
        node.set_attr("to", graph.get_dtype(node.output[0]))
