import gzip

import pytest

from torchmatrix.portable.served import Response
from torchmatrix.questions.result.served.fields import name_of
from torchmatrix.questions.result.served.responses import answers, differences


def response(body, status=200, **headers):
    body = body if isinstance(body, bytes) else body.encode()
    return Response(
        "a", status, {k.replace("_", "-"): v for k, v in headers.items()}, body.decode("latin-1"), str(body)
    )


def differing(old, new, rounding=0.0):
    both = (answers([each if isinstance(each, Response) else response(each)]) for each in (old, new))
    return [name_of(each.field) for each in differences(*both, rounding)]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('{"a": 0.1234567, "b": [1, 2]}', '\ufeff{"b":[1,2],\r\n"a":0.1234568}'),
        ('{"a": [10.0, 1e-5]}', '{"a": [10.0, -1e-5]}'),
        ("score: 0.51", "score: 0.52"),
        ('{"torch": "2.4.0+cu121"}', '{"torch": "2.8.0+cu128"}'),
        (response("1", date="Mon", etag="a"), response("1", date="Tue", etag="b")),
        (response(gzip.compress(b"0.500001", mtime=1), content_encoding="gzip"), "0.500002"),
    ],
)
def test_what_is_no_difference(old, new):
    assert not differing(old, new)


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [
        ('{"out": [{"p": 0.500}]}', '{"out": [{"p": 0.510}]}', "out.p"),
        ('{"token": 50256}', '{"token": 50257}', "token"),
        ('{"p": 0.5}', '{"p": NaN}', "p"),
        ('{"label": "cat"}', '{"label": "dog"}', "label"),
        ('{"a": 1}', '{"a": 1, "b": null}', "b"),
        ('{"by_user": {"ada@example.org": 1}}', '{"by_user": {"ada@example.org": 2}}', "by_user"),
        ('data: {"t": "a"}\n\ndata: [DONE]\n', 'data: {"t": "b"}\n\ndata: [DONE]\n', "t"),
        ("took 3 tries: 0.500", "took 3 tries: 0.600", ""),
        (response("", x_score="0.500"), response("", x_score="0.600"), "header x-score"),
        (response("", 200), response("", 503), "status"),
        (b"\xff\0", b"\xff\1", "bytes"),
    ],
)
def test_what_is_one(old, new, name):
    assert differing(old, new) == [name]


def test_a_model_in_16_bits_widens_the_tolerance():
    assert differing("0.50000", "0.50400") and not differing("0.50000", "0.50400", rounding=0.016)
