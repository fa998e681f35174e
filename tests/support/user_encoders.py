"""Functions for `agent.encoder`, sound and faulty."""

import tensorflow as tf

layers = tf.keras.layers


class PairEmbedding(tf.Module):
    """Looks up a learnt vector for each pair of the `Xor` task's two categories."""

    def __init__(self, specs):
        super().__init__()
        self.table = tf.Variable(tf.zeros((4, 4)) + 0.1)  # It tells no pair apart until it learns.
        self.unused = tf.Variable(1.0)

    def __call__(self, observation):
        return tf.gather(self.table, 2 * observation["left"] + observation["right"])


def camera_and_state(specs):
    """A Keras model with a convolution, frozen random weights, and the statistics of a norm."""
    inputs = {key: tf.keras.Input(spec.shape, dtype=spec.dtype) for key, spec in specs.items()}
    maps = layers.Conv2D(2, 8, strides=8, activation="tanh")(inputs["camera"])
    frozen = layers.Dense(5, trainable=False)(inputs["state"])
    joined = layers.concatenate([layers.Flatten()(maps), frozen])
    return tf.keras.Model(inputs, layers.Dropout(0.5)(layers.BatchNormalization()(joined)))


def not_a_network(specs):
    return tf.identity


def not_flat(specs):
    return layers.Lambda(lambda observation: observation["camera"])


def wrong_key(specs):
    return layers.Lambda(lambda observation: observation["lidar"])


def without_onnx(specs):
    return layers.Lambda(lambda observation: tf.math.bessel_i0e(observation["state"]))


def over_frames(spec):
    return layers.LSTM(3)
