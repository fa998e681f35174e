"""Programs that were written against the release's Python interface keep working."""

import inspect
import json
import re

import pytest

import sluice
from tests.released import readings
from tests.support import processes

SIGNATURES = readings.recorded("signatures")


def assert_takes_the_same_calls(function, released):
    current = readings.parameters(function)
    positional = [parameter for parameter in released if parameter["kind"] != "KEYWORD_ONLY"]
    assert current[: len(positional)] == positional, function
    for parameter in released:
        assert parameter in current, function
    for parameter in current:
        is_optional = parameter["default"] != "required" or parameter["kind"].startswith("VAR_")
        assert parameter in released or is_optional, function


@pytest.mark.parametrize("name", SIGNATURES)
def test_a_public_class_keeps_its_members_and_their_parameters(name):
    public_class = getattr(sluice, name)
    assert name in sluice.__all__
    assert hasattr(public_class, "__enter__")
    assert hasattr(public_class, "__exit__")
    for member_name, released in SIGNATURES[name].items():
        member = getattr(public_class, member_name)
        if released is None:
            assert not inspect.isfunction(member)
        else:
            assert_takes_the_same_calls(member, released)


def test_errors_are_sluice_errors_and_also_the_built_in_kinds():
    with pytest.raises(sluice.SluiceError) as bad_config:
        sluice.ReplayServer({"no_such_key": 1})
    assert isinstance(bad_config.value, ValueError)

    with sluice.ReplayServer({}) as server:
        assert server.address == f"127.0.0.1:{server.port}"
        stream = sluice.SequenceStream([server], sequence_length=2, batch_size=1, timeout_seconds=1)
        with stream, pytest.raises(sluice.SluiceError) as no_steps:
            next(stream.as_numpy())
    assert isinstance(no_steps.value, TimeoutError)


def test_the_released_observer_and_stream_write_read_and_prioritize_on_this_server(user, wheel):
    replay = {"prioritized": True, "priority_exponent": 1, "block_length": 16}
    config = processes.config_flag(user.folder, {"replay": replay})
    port = processes.free_ports(1)
    empty_flags = ("--run_dir=", "--listen=", "--metrics_port=")

    with user.start("server", config, f"--port={port}", *empty_flags) as server:
        client = user.run_python("from_wheel.py", wheel, "use_blocks.py", f"127.0.0.1:{port}")
        assert readings.stop(server) == 0

    assert f"Imported Sluice from {wheel}." in client.output
    report = json.loads(client.stdout)
    assert report["sequences"] == [[n, n + 1, n / 2, (n + 1) / 2] for n in range(63)]
    assert report["weights_before"] == pytest.approx([1])
    assert report["ratio"] >= 3.99
    assert not (user.folder / "replay").exists()


def test_the_numpy_example_solves_its_task_without_tensorflow(user):
    example = user.run_python("numpy_learner.py")
    assert re.search(r"return 1(\.0)?, TensorFlow imported: False", example.stdout)


@pytest.mark.parametrize(
    "script",
    ["ppo_block_observer.py", "ppo_flushing_observer.py"],
)
@pytest.mark.long
def test_a_ppo_example_trains_on_what_it_collected(user, script):
    example = user.run_python(script, "--iterations=1")
    (sequences,) = re.findall(r"trained on (\d+) sequences", example.stdout)
    assert int(sequences) >= 512 - 99  # Every window of 100 in the collected steps.
