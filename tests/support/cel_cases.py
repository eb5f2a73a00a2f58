"""Selectors with known answers. The differential test puts the same ones to kube-scheduler."""

from tests.support.devices import DRIVER, attribute, device

DEVICE = device(
    "gpu-0",
    "80Gi",
    model="A100-sxm",
    index=3,
    healthy=True,
    firmware={"version": "1.10.0-rc.2+build5"},
    **{"pci.example.com/root": "0000:3a"},
)
_MODEL, _FIRMWARE = attribute("model"), attribute("firmware")
_MEMORY = f'device.capacity["{DRIVER}"].memory'
# What each accepts, and what it does not.
_FORMATS = {
    "dns1123Label": (["1-a"], ["a.b", "a-", ""]),
    "dns1123Subdomain": (["a.b"], ["a..b", "A"]),
    "dns1035Label": (["a-1"], ["1-a"]),
    "dns1123LabelPrefix": (["a-", "a_-"], ["-"]),
    "dns1123SubdomainPrefix": (["a.b-"], ["a."]),
    "dns1035LabelPrefix": (["a-"], ["1a-"]),
    "qualifiedName": (["a.b/C_d"], ["/a", "a/b/c"]),
    "labelValue": (["", "A.b"], ["a/b"]),
    "uri": (["/a"], ["a"]),
    "uuid": (["0123456789abcdef0123456789ABCDEF"], ["0123"]),
    "byte": (["YQ==", "YWJj"], ["", "YQ", "YQ-_"]),
    "date": (["2024-02-29", "0000-01-01"], ["2023-02-29", "20240229"]),
    "datetime": (["2024-02-29T23:59:59.5+01:00"], ["2024-02-29T24:00:00Z", "2024-02-29"]),
}

HOLDING = [
    f"device.driver == '{DRIVER}'",
    f"{attribute('healthy')} && {attribute('index')} in [1, 3] && {attribute('index')} > 2.5",
    f"{attribute('root', 'pci.example.com')} == '0000:3a' && !has({attribute('root')})",
    "device.attributes[device.driver].index == 3",
    f"!has({attribute('a', 'absent.example.com')}) && !('absent.example.com' in device.attributes)",
    "device.capacity['absent.example.com'].size() == 0 && device.attributes.size() == 2",
    f"{attribute('?absent')}.orValue(7) == 7",
    f"{attribute('absent')} == 1 || true",
    "'device.attributes[0]'.size() == 20",
    f"cel.bind(own, device.attributes['{DRIVER}'], own.healthy && own.index == 3)",
    f"{_MEMORY}.compareTo(quantity('80Gi')) == 0 && {_MEMORY} == quantity('81920Mi')",
    f"{_MEMORY}.isGreaterThan(quantity('85G')) && {_MEMORY}.isLessThan(quantity('86G'))",
    f"{_MEMORY}.isInteger() && {_MEMORY}.asInteger() == 85899345920",
    "quantity('1k').add(1).sub(quantity('500m')).asApproximateFloat() == 1000.5",
    "!quantity('1500m').isInteger() && !quantity('1e30').isInteger()",
    "sign(quantity('-1m')) == -1",
    "isQuantity('1.5Gi') && !isQuantity('1GB') && !isQuantity(' 1')",
    f"[{_FIRMWARE}.major(), {_FIRMWARE}.minor(), {_FIRMWARE}.patch()] == [1, 10, 0]",
    f"{_FIRMWARE}.isGreaterThan(semver('1.9.9')) && {_FIRMWARE}.isLessThan(semver('1.10.0'))",
    f"{_FIRMWARE}.compareTo(semver('1.10.0-rc.10')) == -1 && {_FIRMWARE} == semver('1.10.0-rc.2')",
    "semver('1.0.0-1').isLessThan(semver('1.0.0-a'))",
    "semver('1.0.0-a').isLessThan(semver('1.0.0-a.1'))",
    "isSemver('1.0.0') && !isSemver('v1.0') && !isSemver('1.01.0') && !isSemver('1.0.0-01')",
    "isSemver('v1.0', true) && semver('v01.2', true) == semver('1.2.0')",
    f"{_MODEL}.lowerAscii().startsWith('a100') && {_MODEL}.matches('^[AH]100')",
    f"'sxm' in {_MODEL}.split('-') && 'a00'.upperAscii().indexOf('0') == 1",
    f"{_MODEL}.substring(1, 4) == '100' && ' a00'.replace('0', '').trim() == 'a'",
    f"{_MODEL}.find('([0-9])+') == '100' && {_MODEL}.find('z') == ''",
    "'1 22 333'.findAll('[0-9]+') == ['1', '22', '333'] && '1 22'.findAll('[0-9]+', 1) == ['1']",
    "[1, 2, 2].isSorted() && ![2, 1].isSorted() && [1, 2].sum() == 3",
    "[2, 1, 3].min() == 1 && [2, 1, 3].max() == 3",
    "[1, 2, 2].indexOf(2) == 1 && [1, 2, 2].lastIndexOf(2) == 2 && [1].indexOf(2) == -1",
    "sets.contains([1, 2], [2]) && !sets.intersects([1], [2])",
    "[5, 6].all(i, v, v == i + 5) && [5, 6].transformList(i, v, i > 0, v + i) == [7]",
    "[5, 6].exists_one(i, v, v == 6) && [5, 6].existsOne(i, v, i == 0) && [5].exists_one(v, true)",
    "{'a': 1, 'b': 2}.transformMap(k, v, v > 1, [v]) == {'b': [2]}",
    "{'a': 1, 'b': 2}.transformMapEntry(k, v, {v: k}) == {1: 'a', 2: 'b'}",
    "[1u, 2u].sum() + 1u == 4u && [2u, 1u].min() + 1u == 2u && [0.5, 1.0].sum() == 1.5",
    "[duration('1s'), duration('1ns')].sum() == duration('1.000000001s')",
    "[timestamp(2), timestamp(1)].max() == timestamp(2) && [[1], [2]].indexOf([2]) == 1",
    f"{_MEMORY}.isGreaterThan(device.capacity['{DRIVER}'].?absent.orValue(quantity('1')))",
    "optional.of(1).optMap(x, x + 1).or(optional.none()).value() == 2 && [?optional.none()] == []",
    "'%s-%d'.format(['a', 1]) == 'a-1' && strings.quote('a') == '\"a\"'",
    "isIP('192.0.2.1') && !isIP('192.0.2.01') && !isIP('::ffff:192.0.2.1') && !isIP('fe80::1%a')",
    "ip('2001:DB8:0::1') == ip('2001:db8::1') && string(ip('1:0:0:2:0:0:0:3')) == '1:0:0:2::3'",
    "ip.isCanonical('1:0:2:3:4:5:6:7') && !ip.isCanonical('::A') && ip('::1').family() == 6",
    "ip('0.0.0.0').isUnspecified() && ip('127.1.1.1').isLoopback() && !ip('::2').isLoopback()",
    "ip('224.0.0.9').isLinkLocalMulticast() && !ip('224.0.1.1').isLinkLocalMulticast()",
    "ip('ff12::1').isLinkLocalMulticast() && ip('febf::1').isLinkLocalUnicast()",
    "ip('10.0.0.1').isGlobalUnicast() && !ip('255.255.255.255').isGlobalUnicast()",
    "isCIDR('10.0.0.1/8') && !isCIDR('10.0.0.0/08') && !isCIDR('10.0.0.0/33') && !isCIDR('::1')",
    "cidr('10.0.0.1/8').containsIP('10.9.9.9') && !cidr('::/0').containsIP(ip('10.0.0.1'))",
    "cidr('10.0.0.0/8').containsCIDR('10.1.0.0/16') && !cidr('::/9').containsCIDR(cidr('::/8'))",
    "string(cidr('10.1.1.1/8').masked()) == '10.0.0.0/8' && string(cidr('::01/8')) == '::1/8'",
    "cidr('10.1.1.1/8').ip() == ip('10.1.1.1') && cidr('2001:db8::/32').prefixLength() == 32",
    "isURL('/a b') && isURL('a:b') && isURL('*') && !isURL('a/b') && !isURL('') && !isURL('/%zz')",
    "!isURL('http://a:b/') && !isURL('http://a b/') && !isURL('http://a#b') && !isURL('http://[::1')",
    "cel.bind(u, url('HTTPS://me@[::1]:80/a b/é?k=1#f'), [u.getScheme(), u.getHost(),"
    " u.getHostname(), u.getPort(), u.getEscapedPath()]"
    " == ['https', '[::1]:80', '::1', '80', '/a%20b/%C3%A9'])",
    "url('/a%2fb').getEscapedPath() == '/a%2fb' && url('//a.test/b').getHost() == 'a.test'",
    "url('/?a=1&b&a=x+%21&c=1;2&d=%').getQuery() == {'a': ['1', 'x !'], 'b': ['']}",
    "url('http://a.test/#x') != url('http://a.test/') && url('A://b') == url('a://b')",
    "format.named('uuid').hasValue() && !format.named('absent').hasValue()",
    f"format.named('dns1123Label').value().validate({_MODEL}).value().size() == 1",
    *(
        f"{good}.all(s, !format.{name}().validate(s).hasValue())"
        f" && {bad}.all(s, format.{name}().validate(s).hasValue())"
        for name, (good, bad) in _FORMATS.items()
    ),
]

# With a part of moorage's message.
FAILING = {
    f"{attribute('absent')} == 1": 'Key not found in map : "absent"',
    f"{_MODEL}.isLessThan(semver('1.0.0'))": "No matching overloads",
    f"{_FIRMWARE}.isLessThan(quantity('1'))": "expected a semver",
    f"quantity({_MODEL}).isInteger()": '"A100-sxm" is not a quantity',
    f"semver({_MODEL}).major() == 1": '"A100-sxm" is not a semantic version',
    "quantity('1m').asInteger() == 0": "cannot convert value to integer",
    f"ip({_MODEL}).family() == 4": '"A100-sxm" is not an IP address',
    f"cidr({_MODEL}).prefixLength() == 4": '"A100-sxm" is not a CIDR',
    f"url({_MODEL}).getHost() == ''": '"A100-sxm" is not an absolute URL',
    "[9223372036854775807, 1].sum() > 0": "overflow",
    "[1, 2].transformMapEntry(i, v, {'a': v}).size() == 1": "a key already exists",
    # The runtime would crash if these optionals reached Python.
    "dyn([optional.of(1), optional.of(2)]).min() == 1": "No matching overloads",
    "dyn({'a': optional.of(1)}).major() == 1": "optional",
}

# 1.34.3 refuses these in a new claim, so only moorage is asked.
NEWER = [
    "[3, 1, 1].distinct().sort().reverse() == [3, 1] && [[1], [2]].flatten().slice(1, 2) == [2]",
    "lists.range(3).sortBy(n, -n) == [2, 1, 0]",
    f"{_MODEL}.includes('A100-sxm') && !{_MODEL}.includes('A100')",
    f"{attribute('index')}.includes(3.0) && !{attribute('healthy')}.includes(1)",
    f"[1, 2].includes(2) && ![1].includes([1]) && {_FIRMWARE}.includes(semver('1.10.0-rc.2'))",
]
