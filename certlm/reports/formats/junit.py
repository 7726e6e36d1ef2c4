"""JUnit XML, with one test case a problem. It holds no times, so equal results give equal files."""

from collections.abc import Sequence
from typing import NamedTuple
from xml.etree import ElementTree

from certlm.results.table import escape_control_characters


class JUnitCase(NamedTuple):
    name: str
    code: int  # the exit code that it has on its own: 1 makes a failure, and 3 an error
    message: str
    details: str


def render_junit(suite: str, tests: Sequence[JUnitCase]) -> str:
    tags = [{0: "system-out", 1: "failure"}.get(test.code, "error") for test in tests]
    counts = {"tests": str(len(tests)), "failures": str(tags.count("failure")), "errors": str(tags.count("error"))}
    root = ElementTree.Element("testsuites", counts)
    parent = ElementTree.SubElement(root, "testsuite", {"name": suite, **counts, "skipped": "0"})
    for test, tag in zip(tests, tags, strict=True):
        # XML has no way to write most control characters, so they are spelt out.
        case = ElementTree.SubElement(parent, "testcase", classname=suite, name=escape_control_characters(test.name))
        attributes = {"message": escape_control_characters(test.message)} if test.code else {}
        outcome = ElementTree.SubElement(case, tag, attributes)
        outcome.text = "\n".join(map(escape_control_characters, test.details.split("\n")))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'
