"""The JSON Schema agrees with the loader."""

import json

import pytest

from pwgraph import DataType, Graph, PointwiseMode
from pwgraph._graph.formats.native.models import FORMAT_VERSION
from tests.graph.formats.support import CUDNN_FOLDER, CUDNN_LOADING, ROOT, SAMPLES, VERSION_FIXTURES, refusal
from tests.support.documents import SAME, changed

SCHEMA = ROOT / "schemas" / f"graph-{FORMAT_VERSION}.schema.json"


@pytest.fixture(scope="module")
def validator():
    from jsonschema import Draft202012Validator

    schema = json.loads(SCHEMA.read_text())
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def test_every_spelling_that_it_offers_loads():
    node = json.loads(SCHEMA.read_text())["$defs"]["Node"]["properties"]
    assert {PointwiseMode(name) for name in node["mode"]["enum"]} == set(PointwiseMode)
    assert {DataType(name) for name in node["compute_data_type"]["enum"] if name} == set(DataType)


def test_each_sample_points_to_the_schema_of_its_version():
    for path in SAMPLES:
        sample = json.loads(path.read_text())
        schema = SCHEMA.with_name(f"graph-{sample.get('format_version', 1)}.schema.json")
        assert (path.parent / sample["$schema"]).samefile(schema)


@pytest.mark.inspector("jsonschema")
def test_it_accepts_what_is_written_by_hand_and_by_save(validator):
    saved = [Graph.load(CUDNN_FOLDER / entry["file"]).to_json() for entry in CUDNN_LOADING]
    for text in [*SAME.values(), *(path.read_bytes() for path in SAMPLES + VERSION_FIXTURES), *saved]:
        validator.validate(json.loads(text))


@pytest.mark.inspector("jsonschema")
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("FLOOR_MOD", "FLOORMOD"),
        ("float32", "flaot32"),
        ("upper_clip", "uper_clip"),
        ('"outputs"', '"ouputs"'),
        ('"dim"', '"shape"'),
        ("[null, 2]", "[-1]"),
        ("0.5", "null"),
        ('"name": "größe", ', ""),
        ('version": 1', 'version": 99'),
    ],
)
def test_it_marks_the_slips_that_the_loader_refuses(old, new, validator):
    assert refusal(changed(old, new)) and not validator.is_valid(json.loads(changed(old, new)))
