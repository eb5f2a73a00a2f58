import codecs
import gzip
import io
import json
import subprocess
import sys
from pathlib import Path

import pytest

from moorage.errors import UserError
from moorage.files import limits
from moorage.files.documents import parse_documents, read_document, read_documents

SCALARS = {
    **dict.fromkeys(["y", "Y", "yes", "YES", "on", "True"], True),
    **dict.fromkeys(["n", "NO", "Off", "false"], False),
    **dict.fromkeys(["~", "Null", ""], None),
    **{
        text: text
        for text in [
            "yEs",
            "tRUE",
            "22:22",
            "2024-01-02",
            "=",
            "1e999",
            "_1",
            "0x",
            "1e",
            "0x1p3",
            "<<",
            "1.2.3",
        ]
    },
    "0644": 420,
    "0o644": 420,
    "089": 89,
    "00": 0,
    "1_000": 1000,
    "-0x1F": -31,
    "0b11": 3,
    "1e3": 1000,
    "12345e6": 12345000000,
    "1.10": 1.1,
    "1.0": 1,
    ".5": 0.5,
    "5.": 5,
    "+5": 5,
    '"y"': "y",
    "'1'": "1",
    "!!str 5": "5",
    '!!int "5"': 5,
    "!x 5": "5",
    "!!binary aGk=": "hi",
    "{on: a, 80: b, 1.10: c}": {"true": "a", "80": "b", "1.1": "c"},
    "{a: 1, a: 2}": {"a": 2},
    "{<<: {a: 1, b: 1}, a: 2}": {"a": 2, "b": 1},
    "{a: 2, <<: {a: 1}}": {"a": 1},
    "{<<: [{a: 1}, {a: 2}]}": {"a": 1},
    '{"<<": {a: 1}}': {"<<": {"a": 1}},
}


def values(text, **options):
    return [document.value for document in parse_documents(text, "f", **options)]


def refusal(text, **options):
    with pytest.raises(UserError) as caught:
        values(text, **options)
    return str(caught.value)


@pytest.mark.parametrize(("written", "meaning"), SCALARS.items())
def test_scalars(written, meaning):
    assert json.dumps(values(f"v: {written}")) == json.dumps([{"v": meaning}])


def test_the_table_of_scalars_is_what_kubectl_reads(binaries):
    entries = "".join(f"- {written}\n" for written in SCALARS)
    printed = subprocess.run(
        [binaries.kubectl, "label", "--kubeconfig=/dev/null", "--local", "-f-", "a=b", "-ojson"],
        input=f"apiVersion: x/v1\nkind: X\nmetadata: {{name: a}}\nv:\n{entries}",
        capture_output=True,
        text=True,
        check=True,
    )
    assert json.loads(printed.stdout)["v"] == list(SCALARS.values())


@pytest.mark.parametrize("text", ["a: é\nb: |\n  x\n", '{"a": "é",\n"b": "x\\n"}\n'])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
        (b"", "utf-16-le"),
        (b"", "utf-16-be"),
        (codecs.BOM_UTF32_LE, "utf-32-le"),
        (codecs.BOM_UTF32_BE, "utf-32-be"),
        (b"", "utf-32-le"),
        (b"", "utf-32-be"),
    ],
)
def test_encodings_and_line_ends_read_alike(tmp_path, text, newline, mark, encoding):
    path = tmp_path / "f"
    path.write_bytes(mark + text.replace("\n", newline).encode(encoding))
    assert read_document(path) == {"a": "é", "b": "x\n"}


@pytest.mark.parametrize("value", ["é", "ж", "中", "😀", "+AGE-", "~{ab~}", "Ã©"])
def test_short_utf8_is_never_taken_for_another_encoding(tmp_path, value):
    (tmp_path / "f").write_bytes(value.encode())
    assert read_document(tmp_path / "f") == value


def test_files_that_were_joined_and_compressed_read_like_clean_ones(tmp_path):
    joined = "\ufeffa: 1\r\n\ufeffb: 2\r\n\x1a"
    (tmp_path / "f").write_bytes(gzip.compress(joined.encode("utf-16-le")))
    assert read_document(tmp_path / "f") == {"a": 1, "b": 2}


def test_json_numbers_mean_what_they_do_in_yaml():
    numbers = "[50.0, 1E3, -0.25, 2.5e-1, 1e30]"
    for text in (f'{{"v": {numbers}}}', f"v: {numbers}"):
        assert json.dumps(values(text)) == '[{"v": [50, 1000, -0.25, 0.25, 1e+30]}]'


def test_yaml_takes_over_where_json_ends():
    # YAML knows no surrogate pairs, so it would refuse the first document.
    assert values('{"a": "\\ud83d\\ude00"}\n---\nb: 2') == [{"a": "😀"}, {"b": 2}]
    repeats = '{"a": 1}\n{"b": 1,\n"b": 2}'
    assert refusal(repeats, strict=True) == 'f:3: the key "b" is given twice; keep one'


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("---\n# nothing\n---\na: 1\n---\n\n---\nb: 2\n---\n", [4, 8]),
        ('\n{"a": 1}\n\n{"b":\n2}', [2, 4]),
        ('{"a": 1}{"b": 2}', [1, 1]),
        ('{"a": 1,} # loose\n---\n{b: 2}', [1, 3]),
    ],
)
def test_several_documents_keep_their_lines(text, lines):
    documents = parse_documents(text, "f")
    assert [document.value for document in documents] == [{"a": 1}, {"b": 2}]
    assert [document.line for document in documents] == lines


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a:\n\tb: s3cret", "f:2: .*spaces, not tabs"),
        ('a: 1\nb: "s3cret', "f:2: not valid YAML"),
        ("a: s3cret: b", "f:1: not valid YAML"),
        ("a: *s3cret", "f:1: this alias"),
        ("a: &s3cret [*s3cret]", "f:1: this alias"),
        ("a: {{ s3cret }}", "render it first"),
        ("a: b\nc: s3cret\x01", "f:2: holds a control character"),
        ("a: !!binary s3cret", "base64"),
        ("```yaml\na: s3cret\n```", "remove the ``` lines"),
        ('// note\n{\n"a": "s3cret"}', "remove the comment"),
        ("a:\xa0s3cret\nb: c", "non-breaking spaces"),
        ("a: .inf", "infinity"),
        ("~: s3cret", "a key must be text"),
        ("<<: s3cret", "merges a mapping"),
        ('{"a":\n"s3cret" "b"}', "f:2: not valid JSON"),
        ('{"a": "s3cret\\ud800"}', "f:1: not valid JSON"),
        ('{"a": "s3cret"}\n}', "f:2: not valid JSON"),
        ("kind: A\nx: s3cret\nkind: B", 'f:3: .*put "---" between objects'),
    ],
)
def test_faults_name_the_line_and_never_a_value(text, message):
    with pytest.raises(UserError, match=message) as caught:
        values(text)
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize("text", ["x:\n  {a: 1,\n  a: 2}", '{"x":\n{"a": 1,\n"a": 2}}'])
def test_only_strict_reading_refuses_duplicate_keys(text):
    assert values(text) == [{"x": {"a": 2}}]
    assert refusal(text, strict=True) == 'f:3: the key "a" is given twice; keep one'


def test_overriding_a_merged_key_is_no_duplicate():
    assert values("a: &a {x: 1}\nb: {<<: *a, x: 2}", strict=True)[0]["b"] == {"x": 2}


def test_each_use_of_an_alias_is_its_own_copy():
    [document] = values("a: &a {x: [1]}\nb: *a")
    document["a"]["x"].append(2)
    assert document["b"] == {"x": [1]}


@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a":', "}"), ("- ", "")])
def test_nesting_is_limited(opening, closing):
    def nested(depth):
        return f"{opening * depth}1{closing * depth}"

    assert values(nested(limits.MAX_DEPTH))
    for depth in (limits.MAX_DEPTH + 1, 200_000):
        assert limits.TOO_DEEP in refusal(nested(depth))


def test_aliases_cannot_deepen_or_multiply_without_bound():
    chain = "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200))
    assert limits.TOO_DEEP in refusal(f"a0: &a0 x\n{chain}")
    laughs = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(20))
    assert "aliases expand to more than 1,000,000" in refusal(f"a0: &a0 x\n{laughs}")


def test_size_is_limited_for_files_and_pipes(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 2**20)
    data = b"#" * (2**20 + 1)
    (tmp_path / "big").write_bytes(data)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    errors = []
    assert not list(read_documents([tmp_path / "big", Path("-")], errors.append))
    assert [error.split(": ")[1] for error in errors] == [
        "is larger than 1 MiB; split it into several files"
    ] * 2


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"# only a comment", "f: is empty"),
        (b"a: 1\n---\nb: 2", "f:3: a second document"),
        (b"a: 1\nb: caf\xe9", "f:2: is not UTF-8 text"),
        ("a: 1\nb: 2".encode("utf-16")[:-1], "f:2: is not UTF-16-LE text"),
        (b"PK\x03\x04\x14\x00\x9c", "unpack it"),
        (b"\x1f\x8b\x08", "is compressed"),
        (None, "f: no such file or directory"),
    ],
)
def test_a_file_that_is_not_one_document(tmp_path, data, message):
    if data is not None:
        (tmp_path / "f").write_bytes(data)
    with pytest.raises(UserError, match=message):
        read_document(tmp_path / "f")


def test_folders_are_read_in_order_once_and_past_a_bad_file(tmp_path):
    files = {"b.YML": "2", "a.json": "1", "bad.yaml": "[", "sub/c.yaml": "3"}
    for name, text in (files | {"README.md": "0", ".git/d.yaml": "0", "._a.yaml": "0"}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    errors = []
    documents = read_documents([tmp_path, tmp_path / "a.json"], errors.append)
    assert [document.value for document in documents] == [1, 2, 3]
    assert len(errors) == 1
    assert "bad.yaml:2" in errors[0]
