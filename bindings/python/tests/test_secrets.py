"""No error quotes a connection string or a user's key."""

import pytest

import paceline
from paceline import InputError, LimitError, Request

SECRET = "hunter2"


def bucket(**options):
    return paceline.token_bucket(**{"limit": 1, "per": "1h", **options})


def full():
    limiter = bucket(by="user", keys={"max": 1, "when_full": "deny"})
    limiter.attempt(key="first")
    return limiter


@pytest.mark.parametrize("text", [f"redis://:{SECRET}@h", f"u:{SECRET}@h", f"h,Password={SECRET}"])
@pytest.mark.parametrize(
    "call",
    [
        lambda text: bucket(per=text),
        lambda text: bucket(clock=text),
        lambda text: bucket(clock=text.encode()),
        lambda text: bucket(clock={"url": text}),
        lambda text: bucket(**{text: []}),
        lambda text: bucket(name=text).wait_blocking(2),
        lambda text: bucket().pause(text),
        lambda text: paceline.chain([text]),
    ],
)
def test_a_connection_string_is_not_quoted(call, text):
    with pytest.raises((InputError, LimitError)) as caught:
        call(text)
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize(
    "call",
    [
        lambda key: bucket(by="user").attempt(key),
        lambda key: bucket(by="user").attempt(key=key.encode()),
        lambda key: bucket(by="user").attempt(key={"user": [key]}),
        lambda key: bucket(by="user").attempt(Request(cost=Request(key=key))),
        lambda key: bucket(by="user").statistics(key),
        lambda key: full().pause("1s", key=key),
    ],
)
def test_a_key_is_not_quoted(call):
    with pytest.raises(InputError) as caught:
        call(SECRET)
    assert SECRET not in repr(caught.value)


def test_other_bad_values_are_still_shown():
    with pytest.raises(InputError, match=r"got 'wall'$"):
        bucket(clock="wall")
    with pytest.raises(InputError, match=r"got -1$"):
        bucket().attempt(-1)
