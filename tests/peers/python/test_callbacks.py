"""The user's loss and metric, their exceptions, signals and threads."""

import io
import os
import signal
import subprocess
import sys
import threading
import traceback
from pathlib import Path

import numpy as np
import pytest
import quench

import torch
from jobs import ON_CPU, Noisy, batches_of, calibrated, evaluate, loader_of, quantize, same_bytes
from locations import PACKAGE
from package import from_text


def cross_entropy(outputs, batch):
    return torch.nn.functional.cross_entropy(outputs, batch["labels"] if isinstance(batch, dict) else batch[1])


@pytest.mark.parametrize("form", [loader_of, batches_of, dict, lambda _: "data.npz"])
def test_a_loss_trains_as_the_same_built_in_one_does(arrays, form):
    def weights(loss):
        model = quench.Model("model.onnx")
        with torch.no_grad():
            model.train(form(arrays), loss=loss, steps=10, optimizer="sgd", lr=0.01, quiet=True, **ON_CPU)
        return model.run(arrays["x"][:1], names="w", **ON_CPU)["w"]

    untrained = quench.run("model.onnx", arrays["x"][:1], names="w", **ON_CPU)["w"]
    built_in = weights(None)
    assert np.abs(weights(cross_entropy) - built_in).max() < 1e-3 * np.abs(built_in - untrained).max()


def test_a_metric_gets_the_whole_pass_in_the_batches_own_form(arrays):
    arrays["labels"][:128] += 1
    batches = [{"x": x, "labels": y, "names": [str(label) for label in y]} for x, y in batches_of(arrays)]

    def metric(outputs, batch):
        assert isinstance(outputs, np.ndarray)
        assert batch["names"] == [str(label) for label in arrays["labels"]]
        return np.mean(outputs.argmax(1) == batch["labels"])

    assert evaluate(batches, metric=metric)["metric"] == 0.75
    assert str(evaluate(batches, metric=metric, batch=20)).startswith("metric 0.75 ")


def test_an_accumulator_gets_each_batch(arrays):
    class Count:
        def reset(self):
            self.sizes = []

        def update(self, outputs, batch):
            self.sizes.append(len(outputs))

        def compute(self):
            return sum(self.sizes)

    count = Count()
    assert quantize(arrays, eval_data=loader_of(arrays, 200), metric=count)["int8"]["metric"] == 512
    assert count.sizes == [200, 200, 112]


def test_the_gate_and_the_search_go_by_the_metric(arrays):
    """A metric that is strict about outputs fails a model that its labels would pass."""
    exact = quench.Model("model.onnx")

    def closeness(outputs, batch):
        return -np.abs(outputs.numpy() - exact.run(batch[0], **ON_CPU)["scores"]).mean()

    settings = {"eval_data": loader_of(arrays), "eval_limit": 96, "limit": 256, "weight_bits": 5, "seed": 0}
    assert quantize(Noisy(arrays), **settings)["ok"]
    with pytest.raises(quench.CheckFailed, match="gate FAILED: the metric fell by") as failure:
        quantize(Noisy(arrays), metric=closeness, **settings)
    limit = 0.7 * failure.value.result["gate"]["drop"]
    result = quantize(Noisy(arrays), metric=closeness, max_drop=limit, search=True, **settings)
    assert result["search"]["trials"][0]["drop"] > limit >= result["gate"]["drop"]


def test_with_a_loss_alone_a_classifier_is_still_gated_on_its_classes(arrays):
    result = quantize(loader_of(arrays), eval_data=loader_of(arrays), loss=cross_entropy, steps=5)
    assert result["gate"]["measure"] == "top1"


def test_several_outputs_come_by_place_and_by_name(arrays):
    graph = (
        "net (float[N, 3, 8, 8] x) => (float[N, 3, 8, 8] low, float[N, 3, 8, 8] high) { low = Neg (x) high = Abs (x) }"
    )

    def metric(outputs, batch):
        low, high = outputs
        assert low is outputs["low"]
        assert high is outputs.high
        return np.array_equal(low, -batch["x"])

    assert evaluate(arrays, from_text(graph), metric=metric)["metric"] == 1


def test_a_loss_or_metric_that_gives_nothing_usable_is_named(arrays):
    with pytest.raises(quench.InvalidInput, match="no gradient"):
        quantize(arrays, loss=lambda outputs, batch: outputs.detach().sum(), steps=2)
    with pytest.raises(TypeError, match=r"one element, and not of shape \(\d+,\)"):
        quantize(arrays, loss=lambda outputs, batch: outputs.sum(1), steps=2)
    with pytest.raises(TypeError, match="one number, and not dict"):
        evaluate(arrays, metric=lambda outputs, batch: {"map": 1})


@pytest.mark.parametrize("place", ["loader", "loss", "metric"])
def test_an_exception_comes_back_as_itself(arrays, place):
    mine = LookupError("mine")

    def fail(*_):
        raise mine

    def batches():
        yield from 2 * batches_of(arrays)
        fail()

    settings = {"data": batches()} if place == "loader" else {"data": arrays, place: fail}
    with pytest.raises(LookupError) as caught:
        quantize(**settings, eval_data=arrays, steps=30)
    assert caught.value is mine
    assert traceback.extract_tb(mine.__traceback__)[-1].name == "fail"
    assert sorted(path.name for path in Path().iterdir()) == ["data.npz", "model.onnx"]


def test_ctrl_c_saves_a_checkpoint_from_which_a_shuffling_loader_resumes(arrays):
    steps = []

    def interrupted(outputs, batch):
        steps.append(None)
        if len(steps) == 15:
            os.kill(os.getpid(), signal.SIGINT)
        return cross_entropy(outputs, batch)

    settings = {"eval_data": arrays, "steps": 30, "loss": interrupted, "validation_samples": 0}
    with pytest.raises(KeyboardInterrupt):
        quantize(Noisy(arrays), checkpoint="run.ckpt", **settings)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert not Path("int8.onnx").exists()
    quantize(Noisy(arrays), checkpoint="run.ckpt", resume=True, **settings)
    assert len(steps) == 30
    quantize(Noisy(arrays), checkpoint="other.ckpt", output="whole.onnx", **settings)
    assert same_bytes("int8.onnx", "whole.onnx")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_a_job_that_calls_none_of_the_users_code(number):
    script = """import quench
quench.Model("model.onnx").train("data.npz", steps=10**9, checkpoint="run.ckpt", device="cpu", threads=1)"""
    environment = os.environ | {"PYTHONPATH": str(PACKAGE)}
    with subprocess.Popen(
        [sys.executable, "-c", script], env=environment, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            assert process.stderr.readline().startswith("training ")
            process.send_signal(number)
            assert process.wait(60) == -number
        finally:
            process.kill()
        assert "resume from run.ckpt" in process.stderr.read()
    assert Path("run.ckpt").exists()


def test_ctrl_c_from_a_terminal_also_reaches_the_workers_of_a_loader(arrays):
    class Interrupting(torch.utils.data.TensorDataset):
        def __getitem__(self, index):
            if index == 256:
                os.kill(os.getppid(), signal.SIGINT)
                os.kill(os.getpid(), signal.SIGINT)
            return super().__getitem__(index)

    loader = torch.utils.data.DataLoader(Interrupting(*map(torch.from_numpy, arrays.values())), 16, num_workers=1)
    with pytest.raises(KeyboardInterrupt) as caught:
        quantize(loader, eval_data=arrays, calib_samples=16, steps=10**4, accumulate=2, checkpoint="run.ckpt")
    assert "resume from run.ckpt" in str(caught.value.__context__)


def test_an_exception_in_the_loader_saves_the_checkpoint(arrays):
    with pytest.raises(quench.InvalidInput, match="it has run out"):
        calibrated().train(iter(batches_of(arrays)), steps=20, checkpoint="run.ckpt", **ON_CPU)
    assert Path("run.ckpt").exists()
    resumed, whole = calibrated(), calibrated()
    resumed.train(batches_of(arrays), steps=20, checkpoint="run.ckpt", resume=True, **ON_CPU)
    whole.train(batches_of(arrays), steps=20, **ON_CPU)
    resumed.save("resumed.onnx")
    whole.save("whole.onnx")
    assert same_bytes("resumed.onnx", "whole.onnx")


def test_other_threads_run_while_the_library_works():
    """Opening a pipe waits for its other end, so the library can return only if this thread runs meanwhile."""
    script = """import os, threading, time, quench

os.mkfifo("pipe.onnx")
reader = threading.Thread(target=lambda: print(quench.Model("pipe.onnx").inputs))
reader.start()
time.sleep(0.1)
with open("pipe.onnx", "wb") as pipe:
    pipe.write(open("model.onnx", "rb").read())
"""
    environment = os.environ | {"PYTHONPATH": str(PACKAGE)}
    assert "'x'" in subprocess.check_output([sys.executable, "-c", script], env=environment, text=True, timeout=60)


def test_a_loader_gets_one_of_pytorchs_threads_and_the_loss_all(arrays):
    seen = set()

    def batches():
        for batch in batches_of(arrays):
            seen.add(("loader", torch.get_num_threads()))
            yield batch

    def loss(outputs, batch):
        seen.add(("loss", torch.get_num_threads()))
        return cross_entropy(outputs, batch)

    usual = torch.get_num_threads()
    torch.set_num_threads(2)
    calibrated().train(batches(), loss=loss, steps=4, quiet=True, **ON_CPU)
    torch.set_num_threads(usual)
    assert ("loader", 1) in seen
    assert ("loss", 1) not in seen


def test_jobs_run_on_any_thread(arrays):
    def train(name):
        model = calibrated()
        model.train(batches_of(arrays), steps=20, quiet=True, **ON_CPU)
        model.save(name)

    threads = [threading.Thread(target=train, args=[name]) for name in "ab"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert same_bytes("a", "b")


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_is_a_bar_only_on_a_terminal(monkeypatch, is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    quench.evaluate("model.onnx", "data.npz", **ON_CPU)
    assert "evaluating on cpu" in stream.getvalue()
    assert ("\r" in stream.getvalue()) == is_terminal
