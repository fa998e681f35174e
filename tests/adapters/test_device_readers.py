import collections
import concurrent.futures
import subprocess
import sys
import threading
import time

import jax
import numpy as np
import pytest
import torch

from sluice_client import Buffer, Reader, Writer
from sluice_client.adapters.jax import DeviceReader as JaxReader
from sluice_client.adapters.torch import DeviceReader as TorchReader
from sluice_client.nests.arrays import FIELD_DTYPES
from tests.support.client_rows import read, write
from tests.support.server_command import PATIENCE_SECONDS, Server, until

jax.config.update("jax_num_cpu_devices", 2)

Pose = collections.namedtuple("Pose", "angle speed")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch sees no GPU")


@pytest.fixture(scope="module")
def every_dtype(service):
    """A buffer whose row number n has n in every field, and ends an episode at every third."""
    buffer = service.new()
    numbers = np.arange(60)
    rows = {
        "n": numbers,
        "dtypes": {dtype: numbers.astype(dtype) for dtype in FIELD_DTYPES},
        "nested": [Pose(numbers, (numbers, None))],
    }
    with Writer(service.address, buffer=buffer) as writer:
        writer.extend(rows, last=numbers % 3 == 2)
    return {"address": service.address, "buffer": buffer}


def queue_reader(service, numbers=(), **options):
    """Returns a queue that holds these numbers, and a reader of two at a time."""
    buffer = service.new("queue")
    if numbers:
        write(service.address, buffer, numbers)
    return buffer, Reader(service.address, buffer=buffer, batch_size=2, **options)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
@pytest.mark.parametrize("length", [None, 4])
def test_torch_gets_every_dtype_and_container_as_it_was_written(every_dtype, length, device):
    reader = Reader(**every_dtype, batch_size=8, sequence_length=length)
    with TorchReader(reader, device=device) as batches:
        batch = next(batches)
    numbers = batch.data["n"].cpu().numpy()
    assert numbers.shape == ((8,) if length is None else (8, 4))
    for dtype, tensor in batch.data["dtypes"].items():
        assert tensor.device.type == device
        np.testing.assert_array_equal(tensor.cpu().numpy(), numbers.astype(dtype), strict=True)
    [pose] = batch.data["nested"]
    assert torch.equal(pose.angle, pose.speed[0]) and pose.speed[1] is None
    assert torch.equal(batch.last, batch.data["n"] % 3 == 2)
    assert batch.mask.sum() == (8 if length is None else 24)
    assert torch.equal(batch.weight, torch.ones(8, device=device))
    assert (batch.age.device.type, batch.age.dtype, batch.age.shape) == (device, torch.int64, (8,))
    assert isinstance(batch.key, np.ndarray) and batch.key.dtype == np.int64


def test_torch_moves_batches_to_the_device_that_was_the_default_when_it_was_made(every_dtype):
    with torch.device("meta"):
        batches = TorchReader(Reader(**every_dtype, batch_size=8))
    with batches:
        batch = batches.sample()
    assert batch.data["n"].is_meta and batch.weight.is_meta and batch.last.is_meta


def test_jax_narrows_64_bits_but_keeps_the_keys_whole(every_dtype):
    second = jax.devices("cpu")[1]
    with JaxReader(Reader(**every_dtype, batch_size=8), device=second) as batches:
        batch = batches.sample()
    numbers = np.asarray(batch.data["n"])
    for dtype, array in batch.data["dtypes"].items():
        assert array.devices() == {second}
        np.testing.assert_array_equal(array, numbers.astype(dtype.replace("64", "32")), strict=True)
    assert batch.weight.devices() == batch.mask.devices() == batch.last.devices() == {second}
    assert (batch.age.devices(), batch.age.shape) == ({second}, (8,))
    assert isinstance(batch.key, np.ndarray) and batch.key.dtype == np.int64


def test_jax_splits_batches_among_devices_and_compiles_once_for_all(every_dtype):
    mesh = jax.sharding.Mesh(np.array(jax.devices("cpu")), ("batch",))
    sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("batch"))
    traces = []

    @jax.jit
    def total(data):
        traces.append(data)
        return data["nested"][0].angle.sum()

    reader = Reader(**every_dtype, batch_size=8, sequence_length=2)
    with JaxReader(reader, device=sharding) as batches:
        for _ in range(3):
            data = batches.sample().data
            assert [shard.data.shape for shard in data["n"].addressable_shards] == [(4, 2)] * 2
            assert total(data) == np.sum(data["n"])
    assert len(traces) == 1


def test_jax_refuses_an_integer_that_it_would_cut_until_it_has_64_bits(service):
    buffer = service.new()
    write(service.address, buffer, [2**40])
    with JaxReader(Reader(service.address, buffer=buffer, batch_size=2)) as batches:
        with pytest.raises(ValueError, match=r"data\['n'\] has 1099511627776.*jax_enable_x64"):
            batches.sample()
        jax.config.update("jax_enable_x64", True)
        try:
            assert read(batches) == [2**40] * 2
        finally:
            jax.config.update("jax_enable_x64", False)


@pytest.mark.parametrize("device_reader", [TorchReader, JaxReader])
def test_priorities_that_were_computed_on_the_device_change_what_is_drawn(service, device_reader):
    buffer = service.new("prioritized")
    write(service.address, buffer, [0] * 4)
    write(service.address, buffer, [1] * 4)
    with device_reader(Reader(service.address, buffer=buffer, batch_size=256)) as batches:
        batch = batches.sample()
        priority = batch.data["n"] * 1.0
        if device_reader is TorchReader:
            priority = priority.requires_grad_() * 1
        assert set(priority.tolist()) == {0, 1}
        batches.update_priorities(batch.key, priority)
        until(lambda: set(read(batches)) == {1}, "the rows with no priority to stay out")


def test_it_fetches_one_batch_ahead_and_no_more(service):
    _, reader = queue_reader(service, range(8))
    with TorchReader(reader) as batches:
        assert read(batches) == [0, 1]
        until(lambda: batches._outcomes, "the batch ahead")
        assert read(reader) == [4, 5]
        assert read(batches, 2) == [2, 3, 6, 7]


def test_after_a_pause_the_batch_ahead_is_drawn_again(service):
    name = service.new()
    write(service.address, name, [1])
    reader = Reader(service.address, buffer=name, batch_size=2)
    with TorchReader(reader) as batches, Buffer(service.address, name=name) as buffer:
        assert read(batches) == [1, 1]
        buffer.clear()
        write(service.address, name, [2])
        time.sleep(1)
        assert read(batches) == [2, 2]


def test_after_a_pause_the_batch_ahead_is_kept_if_it_is_from_a_queue(service):
    _, reader = queue_reader(service, range(4))
    with TorchReader(reader) as batches:
        assert read(batches) == [0, 1]
        time.sleep(1)
        assert read(batches) == [2, 3]


def test_closing_returns_the_batch_ahead_to_a_queue(service):
    buffer, reader = queue_reader(service, range(8))
    with TorchReader(reader) as batches:
        assert read(batches) == [0, 1]
        until(lambda: batches._outcomes, "the batch ahead")
    with Reader(service.address, buffer=buffer, batch_size=6) as next_reader:
        assert read(next_reader) == [2, 3, 4, 5, 6, 7]


def test_it_passes_a_time_out_on_and_then_goes_on_with_no_row_lost(service):
    buffer, reader = queue_reader(service, timeout_seconds=3)
    with JaxReader(reader) as batches:
        with pytest.raises(TimeoutError, match="enough rows"):
            next(batches)
        write(service.address, buffer, range(4))
        assert read(batches, 2) == [0, 1, 2, 3]


def test_a_time_out_that_passed_while_nobody_waited_is_not_raised(service):
    buffer, reader = queue_reader(service, [0, 1], timeout_seconds=3)
    with TorchReader(reader) as batches:
        assert read(batches) == [0, 1]
        until(lambda: batches._outcomes, "the fetch ahead to time out")
        write(service.address, buffer, [2, 3])
        assert read(batches) == [2, 3]


def test_an_interrupt_as_a_batch_is_handed_over_loses_no_row(service):
    class Interrupted(TorchReader):
        interrupts = iter([True, False, True, True, False, False])

        def _hand_over(self, batch):
            if next(self.interrupts):
                raise KeyboardInterrupt

    _, reader = queue_reader(service, range(6))
    numbers = []
    with Interrupted(reader) as batches:
        for _ in range(6):
            try:
                numbers += read(batches)
            except KeyboardInterrupt:
                numbers.append("interrupt")
    assert numbers == ["interrupt", 0, 1, "interrupt", "interrupt", 2, 3, 4, 5]


def test_closing_ends_a_wait_that_has_no_deadline_and_leaves_no_thread(service):
    _, reader = queue_reader(service, timeout_seconds=None)
    batches = TorchReader(reader)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        iteration = pool.submit(list, batches)
        until(lambda: batches._wanted, "the iteration to begin")
        batches.close()
        assert iteration.result(PATIENCE_SECONDS) == []
    assert "sluice-prefetch" not in [thread.name for thread in threading.enumerate()]
    for closed in (batches, reader):
        with pytest.raises(ValueError, match="closed"):
            closed.sample()


def test_closing_the_inner_reader_ends_the_iteration(service):
    _, reader = queue_reader(service)
    with JaxReader(reader) as batches:
        reader.close()
        assert list(batches) == list(batches) == []


def test_it_reads_on_through_a_crash_of_the_server(tmp_path):
    with Server(tmp_path, rows={"queue": True}) as server:
        write(server.address, "rows", [0, 1])
        with TorchReader(Reader(server.address, buffer="rows", batch_size=2)) as batches:
            assert read(batches) == [0, 1]
            server.kill()
            server.start()
            write(server.address, "rows", [2, 3])
            assert read(batches) == [2, 3]


SCRIPT = """
import os, sys
from sluice_client import Reader
from sluice_client.adapters.torch import DeviceReader

batches = DeviceReader(Reader(sys.argv[1], buffer=sys.argv[2], batch_size=4096))
batches.sample()
if os.fork() == 0:
    try:
        batches.sample()
    except ValueError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
batches.sample()
"""


def test_a_forked_child_is_refused_and_a_script_may_end_without_closing(every_dtype):
    command = [sys.executable, "-c", SCRIPT, *every_dtype.values()]
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    assert result.returncode == 0, result.stderr
    assert "Make one in the child" in result.stdout


@pytest.mark.parametrize(
    ("device_reader", "device"),
    [(TorchReader, "gpu"), (TorchReader, "cuda:99"), (JaxReader, "cpu")],
)
def test_a_bad_device_or_reader_is_refused_at_once(every_dtype, device_reader, device):
    reader = Reader(**every_dtype, batch_size=2)
    with reader, pytest.raises(ValueError, match=f"device.*{device}"):
        device_reader(reader, device=device)
    with pytest.raises(ValueError, match=r"must be a sluice_client\.Reader"):
        device_reader(every_dtype["address"])
