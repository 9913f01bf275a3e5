import json
import os
import signal
import subprocess
import sys
import threading
import traceback

import cagfuzz
import numpy as np
import pytest
from conftest import LENET, ROOT, SAMPLE

QUICK = {"similarity": 0.5, "seeds": 20, "queries": 300}


def test_a_requirement_gates_a_test(nearest, sample):
    def swept(rule):
        return cagfuzz.sweep(
            nearest, sample, conditions="contrast", severities=[5], require=rule
        )

    assert swept("clean>=60%")
    failed = swept("contrast@5>=60%")
    assert not failed and "contrast@5>=60%" in repr(failed)
    assert "&gt;=60%" in failed._repr_html_()


def test_runs_pass_between_python_and_the_command(nearest, sample, command, tmp_path):
    ours = cagfuzz.fuzz(nearest, sample, out=tmp_path / "ours", **QUICK)
    assert [own["name"] for own in ours.summary["generators"]] == ["transforms"]
    assert command("report", "ours")["digest"] == ours.summary["digest"]
    assert (
        cagfuzz.replay(ours, nearest).summary["still_failing"] == len(ours.findings) > 5
    )
    with pytest.raises(cagfuzz.CagfuzzError, match="give `model`"):
        cagfuzz.replay(ours)

    theirs = command(
        "fuzz",
        "--model",
        LENET,
        "--data",
        SAMPLE,
        "--seeds",
        10,
        "--queries",
        100,
        "--similarity",
        0.5,
        "--out",
        "theirs",
    )
    opened = cagfuzz.report(tmp_path / "theirs")
    assert opened.summary["digest"] == theirs["digest"]
    assert len(opened.findings) == len(opened.to_pandas()) == theirs["findings"]


def test_a_condition_alone_gives_the_commands_pixels(sample, command, tmp_path):
    from PIL import Image

    command(
        "render",
        "--data",
        SAMPLE,
        "--limit",
        1,
        "--conditions",
        "snow",
        "--severities",
        2,
        "--seed",
        7,
        "--out",
        "shown",
    )
    expected, image = (
        np.array(Image.open(tmp_path / "shown/snow/2/00000.png")),
        sample[0][0],
    )
    assert np.array_equal(cagfuzz.corrupt(image, 2, "snow", seed=7), expected)
    assert np.array_equal(
        cagfuzz.corrupt(image[None] / 255, 2, "snow", seed=7), expected[None]
    )
    assert len(cagfuzz.condition_names("imagenet-c")) == 15
    for severity, name, cause in [
        (6, "fog", "from 0 to 5"),
        (1, "weather", "name one"),
        (1, "mist", "`mist`"),
    ]:
        with pytest.raises(cagfuzz.CagfuzzError, match=cause):
            cagfuzz.corrupt(image, severity, name)


def test_own_conditions_oracles_and_witnesses(nearest, sample, tmp_path):
    def torn(image, severity, rng):
        image[int(28 - 4 * severity) :] = 255
        return image

    images, labels = sample
    swept = cagfuzz.sweep(
        nearest,
        sample,
        conditions=["fog", torn],
        severities=[3],
        out=tmp_path / "sweep",
    )
    by_hand = nearest(
        np.stack([torn(own.copy(), 3, None) for own in images]) / 255
    ).argmax(1)
    cell = swept.summary["conditions"][1]
    assert (cell["name"], cell["correct"]) == ("torn", (by_hand == labels).sum())

    def other(image, severity, rng):
        return 255 - image

    other.__name__ = "torn"
    with pytest.raises(cagfuzz.CagfuzzError, match="own conditions"):
        cagfuzz.sweep(
            nearest,
            sample,
            conditions=["fog", other],
            severities=[3],
            out=tmp_path / "sweep",
        )

    def top_3(logits, labels):
        own = logits[np.arange(len(labels)), labels]
        return own - np.sort(logits)[:, -3]

    def witness(x):
        return nearest(
            x * (np.arange(28) < 14)[:, None] + 0.3 * (np.arange(28) >= 14)[:, None]
        )

    run = cagfuzz.fuzz(
        nearest,
        sample,
        conditions=[torn],
        max_severity=5,
        oracle=top_3,
        witness=witness,
        **{**QUICK, "similarity": -1},
    )
    x, y = map(np.array, zip(*run.findings))
    assert (top_3(nearest(x), y) < 0).all() and set(run.to_pandas()["cause"]) == {
        "torn"
    }
    assert run.summary["witness"]["present"]
    assert cagfuzz.replay(run, nearest, oracle=top_3).summary["still_failing"] == len(y)


def failing_after(calls, model, act):
    count = iter(range(10**9))

    def failing(x):
        assert threading.current_thread() is threading.main_thread()
        if next(count) == calls:
            act()
        return model(x)

    return failing


@pytest.mark.parametrize("job", ["sweep", "fuzz"])
def test_ctrl_c_stops_a_job_which_then_ends_as_an_unbroken_one(
    job, nearest, sample, tmp_path
):
    settings = {
        "conditions": "weather",
        "batch_size": 16,
        **({**QUICK, "queries": 600} if job == "fuzz" else {}),
    }
    run = getattr(cagfuzz, job)
    # A shell starts its background jobs with this signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    interrupted = failing_after(
        25, nearest, lambda: os.kill(os.getpid(), signal.SIGINT)
    )
    with pytest.raises(KeyboardInterrupt):
        run(interrupted, sample, out=tmp_path / "out", **settings)
    resumed, unbroken = (
        run(nearest, sample, out=tmp_path / "out", **settings),
        run(nearest, sample, **settings),
    )
    assert resumed.to_pandas().equals(unbroken.to_pandas())


def test_an_exception_comes_back_as_itself(nearest, sample):
    error = ZeroDivisionError("mine")

    def act():
        raise error

    with pytest.raises(ZeroDivisionError) as caught:
        cagfuzz.sweep(failing_after(5, nearest, act), sample)
    assert (
        caught.value is error
        and traceback.extract_tb(error.__traceback__)[-1].name == "act"
    )


@pytest.mark.parametrize(
    ("model", "settings", "cause"),
    [
        (
            lambda x: x[:, 0],
            {},
            r"\(4, 1, 28, 28\).*\(4, classes\).*float32 of shape \(4, 28, 28\)",
        ),
        (lambda x: np.zeros(len(x), int), {}, "floats.*int64"),
        (lambda x: (x, x), {}, "`output`"),
        (3, {}, "this is a int"),
        ("model.pt2", {}, "`cagfuzz` command"),
        (None, {"sedes": 3}, "`sedes` is not a setting"),
        (None, {"seeds": object()}, "not a object"),
        (None, {"guide": "nc"}, "no coverage"),
        (None, {"preset": "paper"}, "needs libtorch"),
        (
            None,
            {"conditions": [lambda image, *_: image / 2]},
            r"uint8 of shape \(28, 28, 1\).*float64",
        ),
        (None, {"oracle": lambda logits, _: logits}, "margins of shape"),
    ],
)
def test_mistakes_are_named(nearest, sample, model, settings, cause):
    with pytest.raises(cagfuzz.CagfuzzError, match=cause):
        cagfuzz.fuzz(model or nearest, sample, **{**QUICK, **settings})


def test_it_neither_links_nor_imports_torch():
    script = (
        "import sys, numpy, cagfuzz\n"
        "x = numpy.random.default_rng(0).random((9, 1, 8, 8))\n"
        "run = cagfuzz.fuzz(lambda x: x[:, 0, 0], x, similarity=0.5, queries=90)\n"
        "print(run.summary['seeds'], 'torch' in sys.modules, 'libtorch' in open('/proc/self/maps').read())"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", script], text=True)
        == "9 False False\n"
    )


def test_the_notebook_runs():
    pytest.importorskip("torch")
    import nbclient
    import nbformat

    notebook = nbformat.read(ROOT / "examples/tour.ipynb", 4)
    nbclient.execute(notebook, cwd=ROOT / "examples")
    shown = [
        own["data"]
        for cell in notebook.cells
        for own in cell.get("outputs", [])
        if "data" in own
    ]
    assert any("Clean accuracy" in own.get("text/html", "") for own in shown)


@pytest.mark.parametrize(
    "job", ["check", "sweep", "fuzz", "replay", "report", "attack", "coverage"]
)
def test_every_typed_keyword_is_a_setting_of_its_job(job):
    from cagfuzz import _native, _settings

    names = getattr(_settings, job.title()).__annotations__.keys() - {
        "threads",
        "progress",
        "batch_size",
    }
    nulls = dict.fromkeys(names - ({"oracle"} if job == "replay" else set()))
    with pytest.raises(cagfuzz.CagfuzzError, match="`zzz` is not a setting"):
        _native.run(json.dumps({**nulls, "job": job, "zzz": None}), None, "", 1)


def test_a_folder_is_not_resumed_with_an_edited_oracle(nearest, sample, tmp_path):
    def run(bar):
        return cagfuzz.fuzz(
            nearest,
            sample,
            oracle=lambda logits, _: logits.max(1) - bar,
            out=tmp_path,
            **QUICK,
        )

    assert run(-99).summary["findings"] == 0
    with pytest.raises(cagfuzz.CagfuzzError, match="own oracle"):
        run(5)
