import shutil

import pytest

from tests.docs.examples import find_examples, run_example
from tests.docs.pages import GUIDE, PAGES, ROOT, name_of

WITH_EXAMPLES = [page for page in PAGES if page != GUIDE and find_examples(page.read_text())]


def run_page(text, folder):
    for example in find_examples(text):
        run_example(example, folder)


def starts_a_cluster(page):
    return any("moorage_sandbox" in example.body for example in find_examples(page.read_text()))


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(p, marks=[pytest.mark.cluster] if starts_a_cluster(p) else [])
        for p in WITH_EXAMPLES
    ],
    ids=name_of,
)
def test_marked_examples_do_what_the_page_says(page, tmp_path, request):
    if starts_a_cluster(page):
        request.getfixturevalue("binaries")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    run_page(page.read_text(), tmp_path)


@pytest.mark.parametrize(
    ("page", "complaint"),
    [
        ("<!-- test -->\n```console\n$ echo a\nb\n```\n", "line 1: exit status 0, output:\na"),
        ("<!-- test -->\n```sh\nfalse\ntrue\n```\n", "exit status 1"),
        ("<!-- test: exit 3 -->\n```python\nprint()\n```\n", "exit status 0"),
        ("<!-- file: f -->\n```\na\n```\n<!-- test -->\n```console\n$ cat f\nb...\n```", "\na"),
        ("\n<!-- test -->\nprose\n", "line 2: a malformed"),
    ],
)
def test_a_wrong_example_fails(page, complaint, tmp_path):
    with pytest.raises(AssertionError, match=complaint):
        run_page(page, tmp_path)
