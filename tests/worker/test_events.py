"""What a subscriber hears and may change."""

import os
import threading

import pytest

from torchmatrix.worker import events


@pytest.fixture
def source():
    return events.Source()


def test_subscribers_nest_and_may_replace_arguments_and_result(source):
    def adding(word):
        def subscriber(call):
            call.arguments, call.options = (call.arguments[0] + word,), {"end": call.options.get("end", "") + word}
            yield
            call.result += word.upper()

        return subscriber

    source.subscribe(adding("a"), needed_by=())
    source.subscribe(adding("b"), needed_by=())
    assert source.wrap(lambda text, end: f"{text}|{end}|")("") == "ba|ba|AB"


def test_a_subscriber_hears_of_an_error_which_still_reaches_the_program(source):
    heard = []

    def subscriber(call):
        try:
            yield
            heard.append("returned")
        finally:
            heard.append(type(call.error))

    source.subscribe(subscriber, needed_by=())
    with pytest.raises(ZeroDivisionError):
        source.wrap(lambda: 1 / 0)()
    assert heard == [ZeroDivisionError]


def test_an_event_has_its_process_and_thread_and_a_subscribers_own_calls_give_none(source):
    heard, function = [], source.wrap(int)

    def subscriber(call):
        heard.append((call.process, call.thread, function("7")))
        yield from ()

    source.subscribe(subscriber, needed_by=())
    thread = threading.Thread(target=function)
    thread.start()
    thread.join()
    assert heard == [(os.getpid(), thread.ident, 7)]
