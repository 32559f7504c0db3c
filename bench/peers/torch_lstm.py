"""The LSTM of `src/gpu/lstm.rs` in PyTorch, as a resident subject: see `src/trial.rs`.

Usage: torch_lstm.py SUBJECT WORKLOAD NAME=VALUE...

Every subject replays all the steps as one CUDA graph.
"""

import sys
from functools import cache
from time import perf_counter

import torch
from torch.nn.functional import linear

subject = sys.argv[1]
torch.set_grad_enabled(False)
# The host only checks results, and its idle threads would spin.
torch.set_num_threads(1)
# Everyone computes in f32.
torch.backends.cudnn.allow_tf32 = False
torch.backends.cudnn.benchmark = True
torch.cuda.init()


def cell(x, h, c, w_x, w_h):
    i, f, n, o = (linear(x, w_x) + linear(h, w_h)).chunk(4, dim=1)
    c = f.sigmoid() * c + i.sigmoid() * n.tanh()
    return o.sigmoid() * c.tanh(), c


def unrolled(step, xs, w_x, w_h):
    h, c = torch.zeros_like(xs[0]), torch.zeros_like(xs[0])
    for x in xs:
        h, c = step(x, h, c, w_x, w_h)
    return h


def model(xs, w_x, w_h):
    """A function that gives the last hidden state."""
    if subject == "cudnn":
        lstm = torch.nn.LSTM(w_x.shape[1], w_h.shape[1], bias=False).cuda().eval()
        lstm.weight_ih_l0.copy_(w_x)
        lstm.weight_hh_l0.copy_(w_h)
        return lambda: lstm(xs)[1][0][0]
    step = torch.compile(cell, dynamic=False, fullgraph=True) if subject == "compiled" else cell
    rows = [x.clone() for x in xs]
    return lambda: unrolled(step, rows, w_x, w_h)


@cache
def prepare(hidden, steps):
    """A function that runs the steps once, checks them, and gives their seconds."""
    torch.manual_seed(0)
    # A row for each output, as in its own layers.
    w_x, w_h = (torch.rand(2, 4 * hidden, hidden) * 2 - 1) / hidden**0.5
    xs = torch.rand(steps, 1, hidden) * 2 - 1
    expected = unrolled(cell, xs.double(), w_x.double(), w_h.double())
    forward = model(xs.cuda(), w_x.cuda(), w_h.cuda())

    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            forward()
    graph, state = torch.cuda.CUDAGraph(), torch.empty(1, hidden, pin_memory=True)
    with torch.cuda.graph(graph, stream=stream):
        state.copy_(forward(), non_blocking=True)

    # The graph does not keep the tensors that it reads alive, but `forward` does.
    def run(_alive=forward):
        state.zero_()
        start = perf_counter()
        graph.replay()
        torch.cuda.synchronize()
        seconds = perf_counter() - start
        error = (state - expected).abs().max()
        if not error <= 1e-4:
            sys.exit(f"the last state is off by {error}")
        return seconds

    return run


for line in sys.stdin:
    trial = {name: int(value) for name, value in (pair.split("=") for pair in sys.argv[3:] + line.split())}
    run = prepare(trial["hidden"], trial["steps"])
    end, runs = perf_counter() + trial["millis"] / 1e3, []
    while len(runs) < 2 or perf_counter() < end:
        runs.append(run())
    print(*(f"seconds={seconds}\n" for seconds in runs), sep="", flush=True)
