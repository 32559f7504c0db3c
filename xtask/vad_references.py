"""Makes recordings X.wav, and X.probs.txt with what ONNX Runtime gives for each.

Usage: vad_references.py MODEL.onnx DIRECTORY
"""

import io
import subprocess
import sys
import wave
from pathlib import Path

import numpy as np
import onnxruntime as ort

RATE, CHUNK, CONTEXT = 16000, 512, 64
TEXT = "A hairspring is the fine coil in a watch. It swings the balance back and forth, and so it keeps the time."

session = ort.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
directory = Path(sys.argv[2])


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
    state = np.zeros((2, 1, 128), np.float32)
    with open(directory / f"{name}.probs.txt", "w") as file:
        for start in range(0, len(samples), CHUNK):
            window = padded[None, start : start + CONTEXT + CHUNK]
            probability, state = session.run(None, {"input": window, "state": state, "sr": np.array(RATE)})
            print(f"{probability.item():.9f}", file=file)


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
