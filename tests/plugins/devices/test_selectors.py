import pytest

from moorage.api.decode import convert
from moorage.api.devices import Device
from moorage.plugins.devices.cel_runtime import CelError
from moorage.plugins.devices.selector import Selector
from tests.support.cel_cases import DEVICE, FAILING, HOLDING, NEWER
from tests.support.devices import DRIVER, attribute, device


def matches(expression, manifest=DEVICE):
    return Selector(expression).matches(DRIVER, convert(manifest, Device))


@pytest.mark.parametrize("expression", [*HOLDING, *NEWER])
def test_holds(expression):
    assert matches(expression) is True
    assert matches(f"!({expression})") is False


@pytest.mark.parametrize(
    ("expression", "complaint"),
    [
        *FAILING.items(),
        ("device.driver ==", "<input>:1:17: Syntax error"),
        ("device.driver", "not true or false"),
        ("quantity('1') < quantity('2')", "No matching overloads"),
        ("[].min() == 0", "ndex"),
        (r"isQuantity('%s'.format([b'\xff']))", "UTF-8"),
        (r"isQuantity('é'.find('\\C'))", "utf-8"),
        ("[1].transformMap(i, v, [v].first()).size() == 1", "optional"),
        ("string({'a': [device.?driver]}) == ''", "optional"),
        ("format.uri().validate({'a': format.named('uri')}).hasValue()", "optional"),
        ("dyn({'a': format.named('uri')}).validate('').hasValue()", "optional"),
        ("device.attributes[device.driver + 'x'].size() == 0", "Key not found"),
    ],
)
def test_has_no_answer(expression, complaint):
    with pytest.raises(CelError, match=complaint):
        matches(expression)


@pytest.mark.parametrize(
    "expression",
    [
        f"{attribute('a')} == 1",
        f"device . attributes['{DRIVER}']['a'] == 1",
        f"{attribute('?a')}.orValue(0) == 1",
        f"{attribute('b')} == 0 && {attribute('a')} == 1",
        "device.attributes[device.driver].a == 1",
        f"cel.bind(own, device.attributes['{DRIVER}'], own.a == 1)",
        f"cel.bind(d, device, d.attributes['{DRIVER}'].a == 1)",
        f"device.attributes['{DRIVER}'].exists(name, name == 'c')",
        f"device.attributes['{DRIVER}'].size() == 3",
        f"// it's a comment\n{attribute('a')} == 1 && 'x' == 'x'",
        f"'\\'' != r'' && {attribute('a')} == 1 && 'x' == 'x'",
    ],
)
def test_an_answer_is_not_reused_for_a_device_that_differs(expression):
    selector = Selector(expression)
    devices = [device("yes", a=1, b=0, c=0), device("no", a=2, b=0)]
    assert [selector.matches(DRIVER, convert(each, Device)) for each in devices] == [True, False]


def test_attributes_may_be_lists():
    lists = {"ints": [1, 2], "bools": [False], "strings": ["a"], "versions": ["1.0.0+b"]}
    manifest = device("d", **{name: {name: values} for name, values in lists.items()})
    wanted = {"ints": "2", "bools": "false", "strings": "'a'", "versions": "semver('1.0.0')"}
    for name, value in wanted.items():
        assert matches(f"{attribute(name)}.includes({value})", manifest)
        assert not matches(f"{attribute(name)}.includes(0)", manifest)


def test_a_function_written_in_cel_hides_no_variable():
    assert matches("cel.bind(v_a, 1, cel.bind(arg0, [2, 1], arg0.indexOf(v_a) == arg0.min()))")
    assert matches("[[1, 2], [3]].map(each, each.sum()).includes([[3].max()].sum())")


def test_list_functions_take_strings():
    assert matches("['a', 'b'].indexOf('b') == 1 && ['b', 'a'].sort().isSorted()")


def test_a_pattern_cannot_take_exponential_time():
    assert matches(f"'{'a' * 200}'.find('(a+)+b') == ''")
