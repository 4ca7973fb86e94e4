"""Tint a video by the classes of an exported network. It needs neither torch nor mimseg.

pip install onnxruntime opencv-python-headless
python segment_video.py network.onnx in.mp4 out.mp4
"""

import json
import sys
from pathlib import Path

import cv2
import numpy as np
import onnxruntime

network, source, target = sys.argv[1:]
if Path(target).exists():
    sys.exit(f"{target} exists. Choose another name.")

session = onnxruntime.InferenceSession(network)
names = json.loads(session.get_modelmeta().custom_metadata_map["outputs"])["sseg"]["names"]
colours = np.random.default_rng(0).integers(0, 256, (len(names), 3), np.uint8)

reader = cv2.VideoCapture(source)
more, frame = reader.read()
if not more:
    sys.exit(f"{source} is not a video that OpenCV can read.")
rate, size = reader.get(cv2.CAP_PROP_FPS), frame.shape[1::-1]
writer = cv2.VideoWriter(target, cv2.VideoWriter.fourcc(*"mp4v"), rate, size)
pixels = np.zeros(len(names))
while more:
    rgb = cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
    mask = session.run(["sseg"], {"image": rgb[None]})[0][0]  # (H, W) indices into names
    writer.write(cv2.addWeighted(frame, 0.5, colours[mask], 0.5, 0))
    pixels += np.bincount(mask.ravel(), minlength=len(names))
    more, frame = reader.read()
writer.release()

for name, share in zip(names, pixels / pixels.sum(), strict=True):
    print(f"{share:6.1%} {name}")
