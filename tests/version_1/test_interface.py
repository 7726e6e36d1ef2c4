"""Every JSON key, public name and documented attribute of certlm 0.1.0 (commit e4a80ef) still exists.

interface.json was recorded with that release. Never regenerate it. It omits the link names that a catalog case expects.
"""

import importlib
import inspect
import json
from contextlib import chdir
from pathlib import Path
from pkgutil import resolve_name

import pytest

from tests.version_1.interface import COMMANDS, build_result_objects, collect_key_paths, write_input_files

RELEASED = json.loads(Path(__file__).with_name("interface.json").read_text())


def test_released_json_keys_and_attributes_exist(tmp_path, subtests):
    with chdir(tmp_path):
        write_input_files()
        key_paths = {command: collect_key_paths(command) for command in COMMANDS}
        result_objects = build_result_objects()
    for command, keys_by_parent in RELEASED["json_keys"].items():
        with subtests.test(command):
            expected = {f"{parent}.{key}" for parent, keys in keys_by_parent.items() for key in keys.split()}
            assert expected - key_paths[command] == set()
    for type_name, attributes in RELEASED["attributes"].items():
        with subtests.test(type_name):
            assert [name for name in attributes.split() if not hasattr(result_objects[type_name], name)] == []


@pytest.mark.parametrize(("module_name", "names"), RELEASED["names"].items(), ids=RELEASED["names"])
def test_released_names_exist(module_name, names):
    module = importlib.import_module(module_name)
    assert [name for name in names.split() if not hasattr(module, name)] == []


@pytest.mark.parametrize(("callable_name", "names"), RELEASED["parameters"].items(), ids=RELEASED["parameters"])
def test_documented_parameters_exist(callable_name, names):
    assert set(names.split()) - inspect.signature(resolve_name(callable_name)).parameters.keys() == set()
