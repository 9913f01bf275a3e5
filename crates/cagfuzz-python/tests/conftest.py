import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[3]
ASSETS = ROOT / "crates/cagfuzz/assets"
SAMPLE = ASSETS / "sample-images-idx3-ubyte"
LENET = ASSETS / "lenet5.safetensors"

os.environ.setdefault("KERAS_BACKEND", "torch")


def pytest_configure(config):
    config.addinivalue_line("filterwarnings", "ignore::cagfuzz.CagfuzzWarning")


@pytest.fixture(scope="session")
def sample():
    images = np.fromfile(SAMPLE, np.uint8, offset=16).reshape(-1, 28, 28)
    labels = np.fromfile(ASSETS / "sample-labels-idx1-ubyte", np.uint8, offset=8)
    return images[:100], labels[:100]


@pytest.fixture(scope="session")
def nearest(sample):
    """A NumPy classifier, by the distance to each class's mean."""
    images, labels = sample
    means = np.stack([images[labels == own].mean(0).ravel() / 255 for own in range(10)])
    return lambda x: x.reshape(len(x), -1) @ means.T - (means**2).sum(1) / 2


@pytest.fixture
def lenet():
    """The demo's model, written as a user would."""
    torch = pytest.importorskip("torch")
    from safetensors.torch import load_file
    from torch import nn
    from torch.nn.functional import max_pool2d, relu

    class LeNet(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv1, self.conv2 = nn.Conv2d(1, 6, 5, padding=2), nn.Conv2d(6, 16, 5)
            self.fc1, self.fc2 = nn.Linear(400, 120), nn.Linear(120, 84)
            self.fc3, self.act, self.drop = (
                nn.Linear(84, 10),
                nn.ReLU(True),
                nn.Dropout(),
            )

        def forward(self, x):
            x = max_pool2d(self.act(self.conv2(max_pool2d(relu(self.conv1(x)), 2))), 2)
            x = torch.relu(self.fc1(x.view(x.size(0), -1)))
            return self.fc3(self.drop(self.fc2(x).relu()))

    model = LeNet()
    model.load_state_dict(load_file(LENET))
    return model


@pytest.fixture
def command(tmp_path):
    """The `cagfuzz` command's JSON, which runs on libtorch and shares no model code."""
    binary = Path(os.environ.get("CAGFUZZ", ROOT / "target/debug/cagfuzz"))
    if not binary.exists():
        pytest.skip("the command has not been built")

    def run(*words):
        done = subprocess.run(
            [binary, *map(str, words), "--json"],
            capture_output=True,
            text=True,
            cwd=tmp_path,
            check=False,
        )
        assert done.returncode in (0, 1), done.stderr
        return json.loads(done.stdout)

    return run
