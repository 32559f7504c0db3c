"""ONNX Runtime as a peer. `src/trial.rs` has the protocol, and `src/workloads/` the workloads.

Usage: onnx_runtime.py VAD_DIRECTORY SUBJECT WORKLOAD NAME=VALUE...

A subject whose name ends in `-threads` spreads each op over all threads; the others use one.
"""

import multiprocessing
import os
import sys
from time import perf_counter

# NumPy only checks results here, and its idle threads would spin.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import onnxruntime as ort

VAD_STATE = (2, 1, 128)

vad_directory, subject, workload = sys.argv[1:4]
trial = {name: int(value) for name, value in (pair.split("=") for pair in sys.argv[4:])}


def repeat(run):
    end = perf_counter() + trial["millis"] / 1e3
    runs = []
    while len(runs) < 2 or perf_counter() < end:
        runs.append(run())
    for readings in runs:
        print(*(f"{name}={value}" for name, value in readings.items()))


def check(result, expect, tolerance):
    if not np.all(np.abs(result - expect) <= tolerance):
        sys.exit(f"the result is {result}, not {expect}")


def open_session(model):
    options = ort.SessionOptions()
    options.intra_op_num_threads = trial["threads"] if subject.endswith("-threads") else 1
    options.inter_op_num_threads = 1
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def lstm_model(w_x, w_h, steps):
    """A model from the inputs `xs` of all steps to the last hidden state `h`."""
    from onnx import TensorProto, helper, numpy_helper

    hidden = len(w_h)
    nodes, constants = [], []

    def op(kind, *inputs, **attributes):
        nodes.append(helper.make_node(kind, inputs, [f"v{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def constant(value):
        constants.append(numpy_helper.from_array(np.asarray(value), f"k{len(constants)}"))
        return constants[-1].name

    def declare(name, shape):
        return [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)]

    row = [1, hidden]
    if subject.startswith("builtin"):
        # It wants its gates in the order i, o, f, g.
        w, r = (constant(w.T.reshape(4, hidden, hidden)[[0, 3, 1, 2]].reshape(1, -1, hidden)) for w in (w_x, w_h))
        nodes = [helper.make_node("LSTM", ["xs", w, r], ["", "h"], hidden_size=hidden)]
        result = ("h", [1, *row])
    else:
        w_x, w_h, axis = constant(w_x), constant(w_h), constant([1])
        edges = [constant([gate * hidden]) for gate in range(5)]
        h = c = constant(np.zeros(row, np.float32))
        xs, rows = [f"x{step}" for step in range(steps)], op("Reshape", "xs", constant([steps, hidden]))
        nodes.append(helper.make_node("Split", [rows], xs, num_outputs=steps))
        for x in xs:
            z = op("Add", op("MatMul", x, w_x), op("MatMul", h, w_h))
            i, f, g, o = (op("Slice", z, edges[gate], edges[gate + 1], axis) for gate in range(4))
            c = op("Add", op("Mul", op("Sigmoid", f), c), op("Mul", op("Sigmoid", i), op("Tanh", g)))
            h = op("Mul", op("Sigmoid", o), op("Tanh", c))
        result = (h, row)
    main = helper.make_graph(nodes, "lstm", declare("xs", [steps, *row]), declare(*result), constants)
    return helper.make_model(main, opset_imports=[helper.make_opsetid("", 20)], ir_version=9).SerializeToString()


def lstm():
    hidden, steps = trial["hidden"], trial["steps"]
    random = np.random.default_rng(0)
    w_x, w_h = (random.uniform(-1, 1, (2, hidden, 4 * hidden)) / hidden**0.5).astype(np.float32)
    xs = random.uniform(-1, 1, (steps, 1, hidden)).astype(np.float32)

    h = c = np.zeros((1, hidden))
    exact_w_h = w_h.astype(np.float64)
    for from_x in xs[:, 0].astype(np.float64) @ w_x:
        z = from_x + h @ exact_w_h
        i, f, _, o = np.split(1 / (1 + np.exp(-z)), 4, axis=1)
        c = f * c + i * np.tanh(z[:, 2 * hidden : 3 * hidden])
        h = o * np.tanh(c)

    session = open_session(lstm_model(w_x, w_h, steps))

    def run():
        start = perf_counter()
        [result] = session.run(None, {"xs": xs})
        seconds = perf_counter() - start
        check(result, h, 1e-4)
        return {"seconds": seconds}

    repeat(run)


def vad_windows():
    """The chunks of `src/workloads/vad.rs`, each with the 64 samples before it."""
    time = np.arange(trial["chunks"] * 512) / 16000
    phase = 2 * np.pi * 140 * time + 12 * np.sin(2 * np.pi * 2 * time)
    buzz = sum(np.sin(n * phase) / n for n in range(1, 21))
    samples = np.pad(0.2 * buzz * np.sin(2 * np.pi * 1.5 * time) ** 2, (64, 0)).astype(np.float32)
    return [samples[None, start : start + 576] for start in range(0, len(time), 512)]


def vad_server(streams):
    """A function that takes `streams` new streams through the chunks, in turn.

    It returns the times at which it started and at which each chunk was answered.
    """
    session = open_session(os.path.join(vad_directory, "silero_vad.onnx"))
    windows = vad_windows()
    samples, probability, rate = np.zeros((1, 576), np.float32), np.zeros((1, 1), np.float32), np.array(16000)
    states = np.zeros((streams, 2, *VAD_STATE), np.float32)

    def bind(state, next_state):
        """Binding inputs and outputs once saves ONNX Runtime from converting them at each call."""
        binding = session.io_binding()
        for name, array in [("input", samples), ("state", state), ("sr", rate)]:
            binding.bind_cpu_input(name, array)
        for name, array in [("output", probability), ("stateN", next_state)]:
            binding.bind_output(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
        return binding

    bindings = [[bind(pair[turn], pair[1 - turn]) for pair in states] for turn in range(2)]

    def serve():
        states.fill(0)
        probabilities = []
        times = [perf_counter()]
        for index, window in enumerate(windows):
            for binding in bindings[index % 2]:
                samples[:] = window
                session.run_with_iobinding(binding)
                probabilities.append(probability.item())
                times.append(perf_counter())
        sums = np.reshape(probabilities, (-1, streams)).sum(axis=0)
        check(sums, trial["expect"] / 1e6, 1e-5 * len(windows))
        return np.array(times)

    return serve


def vad():
    serve = vad_server(1)
    repeat(lambda: {"seconds": np.ptp(serve())})


def serve():
    """A process for each thread, so that they do not queue for the interpreter's lock."""
    threads = trial["threads"]
    shares = [len(range(worker, trial["streams"], threads)) for worker in range(threads)]

    def work(streams, pipe):
        serve = vad_server(streams)
        while pipe.recv():
            pipe.send(serve())

    pipes = []
    for streams in shares:
        ours, theirs = multiprocessing.Pipe()
        multiprocessing.get_context("fork").Process(target=work, args=(streams, theirs), daemon=True).start()
        theirs.close()
        pipes.append(ours)

    def run():
        for pipe in pipes:
            pipe.send(True)
        times = [pipe.recv() for pipe in pipes]
        # A chunk waits from the answer to the one before it in its stream.
        waits = np.concatenate([each[streams:] - each[:-streams] for each, streams in zip(times, shares)])
        state_and_context = (np.prod(VAD_STATE) + 64) * 4
        return {"seconds": np.ptp(np.concatenate(times)), "p99": np.quantile(waits, 0.99), "bytes": state_and_context}

    repeat(run)


{"lstm_128": lstm, "lstm_512": lstm, "vad": vad, "serve": serve}[workload]()
