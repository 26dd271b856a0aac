"""Tests of how a metric's value is read from its command's output."""

import pytest

from orchestrator.checks.metric_parser import MetricOutputError, parse_last_reading, parse_reading

TIME_REPORT = "\nreal\t1m0.5s\nuser\t0m0.1s\nsys\t0m0.2s\n"


@pytest.mark.parametrize(
    ("output", "expected_reading"),
    [
        ("1,234,567 bytes", (1234567, "bytes")),
        ("d = -0.5.", (-0.5, "")),
        ("2e-3 s", (0.002, "s")),
        ("87.5%", (87.5, "")),
        ("p95: 1,200 ms", (1200, "ms")),
        ("4096 dist/app-2.js", (4096, "")),
        ("tool 1.2.3\nscore: .5", (0.5, "")),
        ("1.5M\tdist", (1.5, "m")),
        ("took 1m30s", (90, "s")),
        ("INFO 3 inference", (3, "")),
        ("loaded 3 files in 2 s\n42\n", (42, "")),
        ("5 loops, best of 5: 200 msec per loop", (200, "msec")),
        ("\x1b[32m7\x1b[0m", (7, "")),
        (TIME_REPORT, (60.5, "s")),
    ],
)
def test_only_candidate_is_the_value(output, expected_reading):
    assert parse_reading(output) == expected_reading


@pytest.mark.parametrize(
    ("stdout", "stderr"),
    [
        ("loss: 1.0\nseconds: 300.1\nlayers: 8", ""),
        ("epoch 1 loss nan", ""),
        ("TOTAL 12 3 87.5%", ""),
        ("1\n2", ""),
        ("2,5", ""),
        ("42\ndone in 3 s", ""),
        ("42", TIME_REPORT),
    ],
)
def test_several_candidates_are_refused(stdout, stderr):
    with pytest.raises(MetricOutputError) as raised:
        parse_reading(stdout, stderr)

    assert "--metric-name LABEL" in raised.value.hint


@pytest.mark.parametrize(
    ("output", "name", "expected_value"),
    [
        ("loss: 1.5\nseconds: 300.1\nlayers: 8", "loss", 1.5),
        ("epoch 1 loss 2.5\nepoch 2 loss 0.5", "Loss", 0.5),
        ('{"loss": 0.25, "epoch": 3}', "loss", 0.25),
        ('{"epoch":3,"loss":0.25}', "loss", 0.25),
        ("loss=2 val_loss=3", "loss", 2),
        ("loss: 2\nval loss: 3", "loss", 2),
        ("train loss: 2\nval loss: 3", "val loss", 3),
        ("12 errors 3 warnings", "errors", 12),
        ("Found 12 errors in 3 files", "errors", 12),
        ("Summary: 12 errors, 3 warnings", "errors", 12),
        ("[3] loss 0.5 acc 0.9", "loss", 0.5),
        ("12:30:01 loss 0.5 acc 0.9", "loss", 0.5),
        ("loss: 0.5 acc: 0.9 (best)", "acc", 0.9),
        ("max 5 min 3", "min", 3),
        ("100 a.js\n200 b.js\n300 total", "total", 300),
        ("p50: 3 ms, p95: 9 ms", "p95", 9),
        (TIME_REPORT, "real", 60.5),
    ],
)
def test_name_selects_labelled_number(output, name, expected_value):
    assert parse_reading(output, name=name).value == expected_value


@pytest.mark.parametrize(
    ("output", "name", "expected_reason"),
    [
        ("loss nan", None, "not a finite number"),
        ("-Infinity", None, "not a finite number"),
        ("1e999", None, "not a finite number"),
        ("loss 2\nloss NaN", "loss", "not a finite number"),
        ("none", None, "printed no number"),
        ("val_loss 3", "loss", 'no number labelled "loss", only val_loss 3'),
        ("train loss: 2\nval loss: 3", "loss", "several numbers"),
        ("loss 0.5 acc 0.9 (best)", "acc", "several numbers"),
        ("TOTAL 12 3 87.5%", "TOTAL", "several numbers"),
    ],
)
def test_unusable_value_is_refused(output, name, expected_reason):
    with pytest.raises(MetricOutputError, match=expected_reason):
        parse_reading(output, name=name)


@pytest.mark.parametrize(
    ("output", "expected_value"),
    [("TOTAL 12 3 87.5%", 87.5), ("1,234,567 bytes", 1234567), ("run-3", 3), ("d = -0.5.", -0.5), (TIME_REPORT, 60.5)],
)
def test_released_rule_returns_last_number(output, expected_value):
    assert parse_last_reading(output).value == expected_value


def test_released_rule_refuses_nan():
    with pytest.raises(MetricOutputError, match="not a finite number"):
        parse_last_reading("epoch 1 loss nan")
