"""Finds the operations of a traced function that TensorFlow's registry has no GPU kernel for.

TensorFlow runs such an operation on the CPU without a word, and copies its tensors there and back.
The registry is that of the CUDA build, so it needs no GPU.
"""

import functools

import tensorflow as tf
from tensorflow.python.framework import kernels

_DEVICE_TYPES = ("GPU", "DEFAULT")  # A DEFAULT kernel serves any device that has none of its own.


def without_kernel(function):
    """Returns each operation of a concrete function that has none, as "Split(uint8)"."""
    graph = function.graph.as_graph_def()
    library = {body.signature.name: body for body in graph.library.function}
    return {
        _describe(node)
        for node in _nodes_that_run(function.function_def, library)
        if not any(_fits(kernel, node) for kernel in _kernels(node.op))
    }


def _nodes_that_run(body, library):
    """Yields the nodes that a function's results and side effects need, in its callees too."""
    nodes = {node.name: node for node in body.node_def}
    needed = [*body.ret.values(), *body.control_ret.values()]
    while needed:
        name = needed.pop().removeprefix("^").partition(":")[0]
        node = nodes.pop(name, None)
        if node is None:  # It is an argument, or has been seen.
            continue
        needed.extend(node.input)
        yield node
        for value in node.attr.values():
            for callee in (value.func, *value.list.func):
                if callee.name:
                    yield from _nodes_that_run(library[callee.name], library)


@functools.cache
def _kernels(op):
    registered = kernels.get_registered_kernels_for_op(op).kernel
    return [kernel for kernel in registered if kernel.device_type in _DEVICE_TYPES]


def _fits(kernel, node):
    return all(
        set(_types(node.attr[constraint.name])) <= set(constraint.allowed_values.list.type)
        for constraint in kernel.constraint
    )


def _types(value):
    return [value.type] if value.type else list(value.list.type)


def _describe(node):
    types = [tf.as_dtype(value.type).name for _, value in sorted(node.attr.items()) if value.type]
    return f"{node.op}({', '.join(types)})"
