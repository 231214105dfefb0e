import pytest

from torchmatrix.portable.served import HTTP_2, OTHER_PROTOCOL, TLS, UPGRADED
from torchmatrix.worker.servers.conversation import Conversation

GET = b"GET /a HTTP/1.1\r\nHost: x\r\n\r\n"
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi"


def heard(*turns, piece=1000, is_ended_by_server=False):
    """The load and the server speak in turn, a second apart."""
    found, unread = [], set()
    conversation = Conversation(True, found.append, unread)
    for at, data in enumerate(turns):
        for start in range(0, len(data), piece):
            (conversation.answered if at % 2 else conversation.asked)(data[start : start + piece], float(at))
    conversation.end(float(len(turns)), is_ended_by_server)
    return found, unread


@pytest.mark.parametrize("piece", [1, 1000])
def test_requests_on_one_connection_are_told_apart(piece):
    found, unread = heard(
        b"POST /a HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 3\r\n\r\n",
        b"HTTP/1.1 100 Continue\r\n\r\n",
        b"abc",
        b"HTTP/1.1 201 Made\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n1;x\r\nc\r\n0\r\n\r\n",
        b"HEAD /a HTTP/1.1\r\n\r\n" + GET,
        OK[:-2] + OK,
        piece=piece,
    )
    assert [(each.status, each.body, each.asked_s, each.answered_s) for each in found] == [
        (201, b"abc", 2, 3),
        (200, b"", 4, 5),
        (200, b"hi", 4, 5),
    ]
    assert not unread


def test_a_body_without_a_length_ends_with_the_connection():
    (found,), _ = heard(GET, b"HTTP/1.0 200 OK\r\n\r\nall of it", piece=3, is_ended_by_server=True)
    assert (found.status, found.body) == (200, b"all of it")


def test_a_request_that_the_server_drops_counts_and_one_that_the_load_gives_up_does_not():
    assert [each.status for each in heard(GET, OK[:-1], is_ended_by_server=True)[0]] == [0]
    assert not heard(GET)[0]


def test_a_request_is_known_by_its_content_and_not_by_its_headers_or_boundary():
    def upload(boundary, content):
        body = b"--%s\r\n%s" % (boundary, content)
        head = b"POST / HTTP/1.1\r\nContent-Type: multipart/form-data; boundary=%s\r\nContent-Length: %d\r\n\r\n"
        return heard(head % (boundary, len(body)) + body, OK)[0][0].request

    assert upload(b"one", b"cat") == upload(b"other", b"cat") != upload(b"one", b"dog")


@pytest.mark.parametrize(
    ("turns", "protocol"),
    [
        ([b"\x16\x03\x01\x02\x00\x01", b"\x16\x03"], TLS),
        ([b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", b"\0"], HTTP_2),
        ([GET, b"HTTP/1.1 101 Switching\r\nUpgrade: websocket\r\n\r\n", b"\x81", b"\x81"], UPGRADED),
    ],
)
def test_protocols_whose_requests_cannot_be_told_apart(turns, protocol):
    assert heard(*turns) == ([], {protocol})


@pytest.mark.parametrize("request_", [b"1 2 3\n", b"\0\1", b"PING"])
def test_another_protocol_is_timed_by_its_turns(request_):
    found, unread = heard(request_, b"6", request_, b"7")
    assert [(each.asked_s, each.answered_s) for each in found][-1] == (2, 3) and unread == {OTHER_PROTOCOL}
