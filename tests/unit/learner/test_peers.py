"""Which of TensorFlow's errors are reported as the loss of another learner."""

import pytest
import tensorflow as tf

from learner.updates.peers import PeerLost, Peers, explain_lost_peer

RESTARTED = "Device /job:worker/task:1 exists in cache with a different incarnation."


@pytest.mark.parametrize(
    "error",
    [
        tf.errors.InternalError(None, None, "Blas xGEMM launch failed"),
        tf.errors.FailedPreconditionError(None, None, "DNN library initialization failed."),
        tf.errors.ResourceExhaustedError(None, None, "OOM when allocating tensor"),
    ],
)
def test_a_fault_of_this_host_is_reported_as_it_is(error):
    with pytest.raises(type(error)) as caught, explain_lost_peer(Peers(count=2, index=0)):
        raise error
    assert caught.value is error


@pytest.mark.parametrize(
    "error",
    [
        tf.errors.UnavailableError(None, None, "Collective ops is aborted by: Socket closed"),
        tf.errors.FailedPreconditionError(None, None, RESTARTED),
    ],
)
def test_a_learner_that_has_gone_or_restarted_is_reported_as_lost(error):
    with pytest.raises(PeerLost) as caught, explain_lost_peer(Peers(count=2, index=0)):
        raise error
    assert error.message in str(caught.value)
