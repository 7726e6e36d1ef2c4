"""A corrupt problem file loads or raises a one-line InputError. Code in a formula is never executed."""

import random
import re
from pathlib import Path

import pytest

import certlm

DIRECTORIES = (Path(__file__).parents[1] / "cases", Path(certlm.__file__).parent / "catalog/problems")
TEXTS = [path.read_text() for directory in DIRECTORIES for path in sorted(directory.glob("*.toml"))]
VALUES = [
    *'0 -1 2 0.5 nan inf 1e999 true [] [[]] [[1,2],[3,4]] [1,[2]] {} "" "x" "k" "l2" "1/0" "[]" "eye(2)"'.split(),
    *'"x>0" ["x[0]>x"] ["1>2"] "log(-1)" "sqrt(2)" "pi-pi" "1/(pi-pi)" "solve([[0]],[1])" "x[9]" "0**-1"'.split(),
    '{ file = "p.toml" }',
    '{ file = "." }',
]
KEYS = "forward x0 y_delta noise delta sigma tau domain x_weights y_gram x_gram x_true radius M c space".split()


def generate_corrupt_text(generator):
    lines = [line for line in generator.choice(TEXTS).splitlines() if line and not line.startswith("#")]
    line_index = generator.randrange(len(lines))
    match generator.randrange(4):
        case 0:
            lines[line_index] = f"{lines[line_index].partition('=')[0]}= {generator.choice(VALUES)}"
        case 1:
            lines.insert(0, f"{generator.choice(KEYS)} = {generator.choice(VALUES)}")
        case 2:
            del lines[line_index]
        case 3:
            start = generator.randrange(len(lines[line_index]))
            inserted_text = generator.choice(["", *"()[]*/@-.,:'\"#x0\0\u00b2\u202e", "\\u0000", "\\n"])
            lines[line_index] = (
                lines[line_index][:start] + inserted_text + lines[line_index][start + generator.randrange(2) :]
            )
    return "\n".join(lines)


def test_corrupt_file_loads_or_raises_one_line_error(tmp_path):
    generator, path, outcomes = random.Random(11), tmp_path / "p.toml", []
    for _ in range(600):
        path.write_text(text := generate_corrupt_text(generator), encoding="utf-8")
        try:
            outcomes.append(type(certlm.load(path)))
        except certlm.InputError as error:
            assert re.fullmatch(rf"{re.escape(str(path))}: .{{5,700}}", str(error)), text
            outcomes.append(certlm.InputError)
    assert min(outcomes.count(certlm.Problem), outcomes.count(certlm.InputError)) > 50


@pytest.mark.parametrize("field", ["forward", "delta", "domain"])
@pytest.mark.parametrize(
    "code",
    [
        "open('made', 'w')",
        "__import__('os').mkdir('made')",
        "exp(__import__('os').mkdir('made'))",
        "[open('made', 'w') for a in [1]]",
        "(lambda: open('made', 'w'))()",
        'f\'{open("made", "w")}\'',
        'sum(\'open("made", "w")\')',
        'eval(\'open("made", "w")\')',
        "ones(1).tofile('made')",
        "save('made', 1)",
    ],
)
def test_no_formula_is_executed(tmp_path, monkeypatch, field, code):
    monkeypatch.chdir(tmp_path)
    arguments = {"forward": "x", "x0": 1, "y_delta": 0, "delta": 1, field: f"{code} > 0" if field == "domain" else code}
    with pytest.raises(certlm.InputError, match=field):
        certlm.Problem(**arguments)
    assert not list(tmp_path.iterdir())
