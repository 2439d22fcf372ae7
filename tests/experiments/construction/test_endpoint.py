from functools import partial

import pytest
from localwriter import completion, serve

from pronounlab.engine.messages import Message
from pronounlab.errors import InputError
from pronounlab.experiments.construction.cache import collect_replies
from pronounlab.experiments.construction.endpoint import ask_endpoint


@pytest.fixture
def ask(defaults, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret\n")

    def run(url, texts, model="writer", parallel=1):
        update = {"url": url, "model": model, "parallel": parallel, "retries": 2}
        writer = partial(ask_endpoint, defaults.neurons.construction.endpoint.model_copy(update=update), 20)
        return collect_replies(list(map(Message, texts)), writer, [model], tmp_path / "cache.jsonl")

    return run


def test_replies_come_back_in_order_and_are_asked_for_once(ask):
    with serve(lambda text: completion(text.upper())) as (url, requests):
        assert ask(url, "abcdefa", parallel=4).reply.tolist() == list("ABCDEFA")
        assert ask(url, "gfa").reply.tolist() == list("GFA")
        assert len(requests) == 7
        ask(url, "a", model="another")
    assert requests[-1] == {
        "path": "/v1/chat/completions",
        "authorization": "Bearer sk-secret",
        "model": "another",
        "messages": [{"role": "user", "content": "a"}],
        "temperature": 0,
        "max_tokens": 20,
    }


def test_cut_off_and_empty_replies_are_marked(ask):
    answers = {"a": completion("Half a", "length"), "b": completion(None)}
    with serve(answers.get) as (url, _):
        assert ask(url, "ab").to_numpy().tolist() == [["Half a", True, False], ["", False, False]]


def test_a_busy_server_is_asked_again(ask):
    answers = iter([(429, {}), (503, {}), completion("Done.")])
    with serve(lambda _: next(answers)) as (url, _):
        assert ask(url, "a").reply.tolist() == ["Done."]


def test_a_failure_stops_the_requests_keeps_the_replies_and_hides_the_key(ask, tmp_path, capsys):
    refusal = 401, {"error": {"message": "Bad key sk-secret"}}
    with serve(lambda text: refusal if text == "c" else completion(text)) as (url, requests):
        with pytest.raises(InputError, match=r"401.*Bad key \[key\]") as error:
            ask(url, "abcde")
        assert len(requests) == 3
    cache = tmp_path / "cache.jsonl"
    assert "sk-secret" not in str(error.value) + cache.read_text() + "".join(capsys.readouterr())
    cache.write_text(cache.read_text()[:-9])  # as a kill in the middle of writing "b" would leave it
    with serve(completion) as (url, requests):
        for _ in range(2):
            assert ask(url, "abcde").reply.tolist() == list("abcde")
    assert [request["messages"][0]["content"] for request in requests] == list("bcde")


@pytest.mark.parametrize("body", [{}, {"choices": []}, "a web page", {"choices": [{"message": {"content": [1]}}]}])
def test_a_server_of_another_kind_is_explained(ask, body):
    with serve(lambda _: (200, body)) as (url, _), pytest.raises(InputError, match="not a chat completion"):
        ask(url, "a")


FILTERED = 400, {"error": {"message": "The content was filtered"}}


def test_a_refused_or_empty_reply_is_counted_and_never_kept(ask):
    answers = {"b": FILTERED, "c": completion(None)}
    with serve(lambda text: answers.get(text) or completion(text)) as (url, requests):
        for _ in range(2):
            replies = ask(url, "abcd")
            assert (replies.reply.tolist(), replies.refused.tolist()) == (
                ["a", "", "", "d"],
                [False, True, False, False],
            )
        answers.clear()
        assert ask(url, "abcd").reply.tolist() == list("abcd")
    assert "".join(request["messages"][0]["content"] for request in requests) == "abccd" + "bcc" + "bc"


@pytest.mark.parametrize("count", [3, 200])
def test_a_server_that_refuses_everything_stops_the_run(ask, count):
    with serve(lambda _: FILTERED) as (url, requests), pytest.raises(InputError, match=r"refused all.*was filtered"):
        ask(url, map(str, range(count)))
    assert min(count, 20) <= len(requests) < 100


def test_a_reasoning_model_is_asked_in_its_own_way(ask):
    with serve(completion, rejects=["max_tokens", "temperature"]) as (url, requests):
        assert ask(url, "abc").reply.tolist() == list("abc")
    assert len(requests) == 5
    assert requests[-1]["max_completion_tokens"] > 1000


def test_a_model_that_thinks_aloud_gets_room_and_gives_only_its_reply(ask):
    answers = iter([completion("<think>Let me", "length"), completion("<think>Let me see.</think>\n\nShe left.")])
    with serve(lambda _: next(answers)) as (url, requests):
        assert ask(url, "a").reply.tolist() == ["She left."]
    assert requests[0]["max_tokens"] == 20 < requests[1]["max_tokens"]
