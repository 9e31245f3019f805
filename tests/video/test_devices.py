import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ontal_models.cuda_graphs import BucketedGraphs, Recording, bucket_size
from ontal_models.devices import choose_device
from ontal_models.errors import InputError


@pytest.mark.parametrize(
    ("has_vnni", "has_bf16", "precision", "dtype"),
    [
        (True, True, "int8", torch.bfloat16),
        (True, False, "int8", torch.float32),
        (False, True, "bf16", torch.bfloat16),
        (False, False, "fp32", torch.float32),
    ],
)
def test_a_precision_is_chosen_only_where_the_processor_has_it(
    monkeypatch, has_vnni, has_bf16, precision, dtype
):
    monkeypatch.setattr(torch.cpu, "_is_vnni_supported", lambda: has_vnni)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: has_bf16)
    monkeypatch.setattr(torch.cpu, "_is_amx_tile_supported", lambda: False)
    chosen = choose_device("cpu")
    assert (chosen.precision, chosen.dtype) == (precision, dtype)
    if not has_vnni:
        with pytest.raises(InputError, match="VNNI"):
            choose_device("cpu", "int8")


@pytest.mark.parametrize(
    ("device", "precision", "cause"),
    [("gpu", "auto", "device must"), ("cuda:99", "auto", "not available"), ("cpu", "fp4", "fp4")],
)
def test_what_the_machine_lacks_is_refused(device, precision, cause):
    with pytest.raises(InputError, match=cause):
        choose_device(device, precision)


@given(st.integers(1, 5000))
def test_buckets_waste_little(rows):
    size = bucket_size(rows)
    assert rows <= size < 1.25 * rows
    assert bucket_size(size) == size


def test_a_recording_pads_its_batch_and_keeps_earlier_results_safe():
    inputs, outputs = torch.zeros(4), torch.zeros(4)
    recording = Recording([inputs], [outputs], lambda: outputs.copy_(2 * inputs))
    (first,) = recording.run([torch.tensor([1.0, 2, 3])])
    (second,) = recording.run([torch.tensor([5.0])])
    assert (first.tolist(), second.tolist()) == ([2, 4, 6], [10])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_graphs_give_the_eager_result():
    graphs = BucketedGraphs(lambda a, b: (a + b, a * b))
    for rows in (9, 1, 10, 33):
        a, b = torch.randn(2, rows, 3, device="cuda")
        torch.testing.assert_close(graphs(a, b), (a + b, a * b))
