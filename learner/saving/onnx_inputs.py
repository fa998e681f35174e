"""Renames the inputs of an ONNX graph, to names that the graph may already use for other values."""

from collections.abc import Iterator, MutableSequence, Sequence

import onnx


def rename_inputs(graph: onnx.GraphProto, names: Sequence[str]) -> None:
    """Gives the graph's inputs these names, in order. A value that had one of them gets another."""
    graphs = list(_with_subgraphs(graph))
    values = [value for part in graphs for value in _declared_values(part)]
    nodes = [node for part in graphs for node in part.node]
    used = {value.name for value in values} | {name for node in nodes for name in node.output}

    new_names = {value.name: name for value, name in zip(graph.input, names, strict=True)}
    taken = used | set(names)
    for name in names:
        if name in used and name not in new_names:
            substitute = name
            while substitute in taken:
                substitute += "_"
            taken.add(substitute)
            new_names[name] = substitute

    for value in values:
        value.name = new_names.get(value.name, value.name)
    for node in nodes:
        _replace(node.input, new_names)
        _replace(node.output, new_names)


def _with_subgraphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """Yields the graph, and the bodies of its loops and branches, which can read its values."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _with_subgraphs(attribute.g)


def _declared_values(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto | onnx.TensorProto]:
    return [*graph.input, *graph.output, *graph.value_info, *graph.initializer]


def _replace(names: MutableSequence[str], new_names: dict[str, str]) -> None:
    names[:] = [new_names.get(name, name) for name in names]
