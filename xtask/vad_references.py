"""Makes recordings X.wav, each with two lists of probabilities: X.probs.txt from ONNX Runtime, and
X.f64.txt from the same network in double precision.

Usage: vad_references.py MODEL.onnx WEIGHTS.safetensors DIRECTORY
"""

import io
import json
import subprocess
import sys
import wave
from pathlib import Path

import numpy as np
import onnxruntime as ort
from numpy.lib.stride_tricks import sliding_window_view

RATE, CHUNK, CONTEXT = 16000, 512, 64
TEXT = "A hairspring is the fine coil in a watch. It swings the balance back and forth, and so it keeps the time."

session = ort.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
directory = Path(sys.argv[3])


def load(path):
    data = Path(path).read_bytes()
    end = 8 + int.from_bytes(data[:8], "little")
    return {
        name: np.frombuffer(data[end:][slice(*tensor["data_offsets"])], "<f4").reshape(tensor["shape"]).astype(float)
        for name, tensor in json.loads(data[8:end]).items()
        if name != "__metadata__"
    }


weights = load(sys.argv[2])


def with_onnx_runtime(windows):
    state = np.zeros((2, 1, 128), np.float32)
    for window in windows:
        probability, state = session.run(None, {"input": window[None], "state": state, "sr": np.array(RATE)})
        yield probability.item()


def in_double_precision(windows):
    def sigmoid(x):
        return (1 + np.tanh(x / 2)) / 2

    def convolve(x, name, stride):
        filters = weights[f"{name}.weight"]
        frames = sliding_window_view(x, filters.shape[2], axis=0)[::stride]
        return np.tensordot(frames, filters, [(1, 2), (1, 2)]) + weights.get(f"{name}.bias", 0)

    def gates(x, side):
        return weights[f"lstm_cell.weight_{side}"] @ x + weights[f"lstm_cell.bias_{side}"]

    h = c = np.zeros(128)
    for window in windows:
        x = np.pad(window.astype(float), (0, CONTEXT), "reflect")[:, None]
        x = np.hypot(*np.split(convolve(x, "stft_conv", 128), 2, axis=1))
        for layer, stride in enumerate([1, 2, 2, 1], 1):
            x = convolve(np.pad(x, [(1, 1), (0, 0)]), f"conv{layer}", stride).clip(0)
        i, f, g, o = np.split(gates(x[0], "ih") + gates(h, "hh"), 4)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
        yield sigmoid(convolve(h.clip(0)[None], "final_conv", 1)).item()


def speak(voice):
    spoken = subprocess.run(["espeak-ng", "--stdout", "-v", voice, TEXT], check=True, capture_output=True)
    with wave.open(io.BytesIO(spoken.stdout)) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2")
        times = np.arange(0, len(samples), file.getframerate() / RATE)
    return np.interp(times, np.arange(len(samples)), samples)


def write(name, samples):
    samples = np.clip(samples, -32768, 32767).astype("<i2")
    with wave.open(str(directory / f"{name}.wav"), "wb") as file:
        file.setparams((1, 2, RATE, len(samples), "NONE", ""))
        file.writeframes(samples.tobytes())

    padded = np.pad(samples, (CONTEXT, -len(samples) % CHUNK)).astype(np.float32) / 32768
    windows = [padded[start : start + CONTEXT + CHUNK] for start in range(0, len(samples), CHUNK)]
    for suffix, network in [("probs", with_onnx_runtime), ("f64", in_double_precision)]:
        (directory / f"{name}.{suffix}.txt").write_text("".join(f"{p:.9f}\n" for p in network(windows)))


voices = [speak(voice) for voice in ["en", "en-us+f3", "de", "fr+m3"]]
speech = voices[0]
noise = np.random.default_rng(0).normal(0, 1000, len(speech))
write("speech", speech)
write("loud", speech * 30)
write("quiet", speech / 300)
write("noisy", speech + noise)
write("noise", noise * 10)
write("silent", np.zeros(3 * RATE))
write("long", np.concatenate([np.pad(voice, (0, RATE)) for voice in voices * 8]))
for length in [0, 1, CHUNK - 1, CHUNK, CHUNK + 1]:
    write(f"{length}-samples", speech[4000:][:length])
