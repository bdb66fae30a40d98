"""Each provider's requests, replies and errors, through `sce answer`."""

import json
import socket
import struct
import time
import zlib
from email.utils import formatdate

import botocore.session
import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.eventstream import EventStreamBuffer
from botocore.serialize import create_serializer

PROMPT = 'Say "hi" \\ in\ntwo lines, naïvely.'
KEY = "not-a-real-key-0123456789"
KEYS = {f"{name}_API_KEY": KEY for name in ("OPENAI", "DEEPSEEK", "ANTHROPIC", "GEMINI")}
AWS = {"AWS_REGION": "eu-west-1", "AWS_ACCESS_KEY_ID": "AKIDEXAMPLE", "AWS_SECRET_ACCESS_KEY": KEY}
MESSAGES = [{"role": "user", "content": PROMPT}]
STREAM = {"stream": True, "stream_options": {"include_usage": True}}


def chat(content="hi", finish="stop"):
    message = {"role": "assistant", "content": content, "reasoning_content": "hm"}
    return {"choices": [{"message": message, "finish_reason": finish}]}


def claude(stop="end_turn"):
    texts = [{"type": "text", "text": letter} for letter in "hi"]
    return {"content": [{"type": "thinking", "thinking": "hm"}, *texts], "stop_reason": stop}


def gemini(finish="STOP"):
    parts = [{"text": "hm", "thought": True}, {"text": "hi"}]
    return {"candidates": [{"content": {"parts": parts}, "finishReason": finish}]}


def converse(stop="end_turn"):
    content = [{"reasoningContent": {"reasoningText": {"text": "hm"}}}, {"text": "hi"}]
    return {"output": {"message": {"role": "assistant", "content": content}}, "stopReason": stop}


GOOD = {"anthropic": claude(), "gemini": gemini(), "bedrock": converse()}


def error(message, **fields):
    return {"error": {"message": message, **fields}}


@pytest.fixture
def ask(sce, service, tmp_path):
    """Returns the exit code, the reply or None, and the messages."""
    (tmp_path / "box").mkdir()
    (tmp_path / "box" / "a.prompt.txt").write_text(PROMPT)
    reply = tmp_path / "box" / "a.reply.txt"

    def run(model, settings="{}", keys=KEYS | AWS, url=service.url):
        (tmp_path / "config.yaml").write_text(f"llm: {settings}\n")
        command = ["answer", "box", "--llm", model, "--llm-url", url, "--config", "config.yaml"]
        code, output, errors = sce(*command, **keys)
        text = reply.read_text() if reply.exists() else None
        assert KEY not in f"{output}{errors}{text}"
        return code, text, errors

    return run


@pytest.mark.parametrize(
    ("model", "path", "headers", "body"),
    [
        (
            "openai/o4-mini",
            "/chat/completions",
            {"authorization": f"Bearer {KEY}"},
            {"model": "o4-mini", "messages": MESSAGES, "max_completion_tokens": 16000} | STREAM,
        ),
        (
            "deepseek/deepseek-v4-pro@0.5",
            "/chat/completions",
            {"authorization": f"Bearer {KEY}"},
            {"model": "deepseek-v4-pro", "messages": MESSAGES, "max_tokens": 16000}
            | {"temperature": 0.5}
            | STREAM,
        ),
        *(
            (
                f"{server}/Qwen/Qwen3:8b",
                "/chat/completions",
                {"authorization": None},
                {"model": "Qwen/Qwen3:8b", "messages": MESSAGES, "max_tokens": 16000} | STREAM,
            )
            for server in ("vllm", "ollama", "llamacpp")
        ),
        (
            "anthropic/claude-sonnet-4-5",
            "/v1/messages",
            {"x-api-key": KEY, "anthropic-version": "2023-06-01", "authorization": None},
            {
                "model": "claude-sonnet-4-5",
                "messages": MESSAGES,
                "max_tokens": 16000,
                "stream": True,
            },
        ),
        (
            "gemini/gemini-2.5-pro@1",
            "/v1beta/models/gemini-2.5-pro:streamGenerateContent?alt=sse",
            {"x-goog-api-key": KEY, "authorization": None},
            {
                "contents": [{"role": "user", "parts": [{"text": PROMPT}]}],
                "generationConfig": {"maxOutputTokens": 16000, "temperature": 1},
            },
        ),
    ],
)
def test_the_request_has_the_vendors_shape(ask, service, model, path, headers, body):
    service.play((200, GOOD.get(model.partition("/")[0], chat())))
    assert ask(model)[:2] == (0, "hi")
    (request,) = service.requests
    assert (request.path, request.body) == (path, body)
    assert request.headers["content-type"] == "application/json"
    assert {name: request.headers.get(name) for name in headers} == headers


@pytest.mark.parametrize("token", [None, "session/token+1="])
@pytest.mark.parametrize(
    "model",
    [
        "anthropic.claude-3-5-sonnet-20241022-v2:0",
        "arn:aws:bedrock:eu-west-1:123456789012:inference-profile/eu.amazon.nova-pro-v1:0",
    ],
)
def test_bedrock_is_called_and_signed_as_botocore_would(ask, service, model, token):
    service.play((200, converse()))
    keys = AWS | ({"AWS_SESSION_TOKEN": token} if token else {})
    assert ask(f"bedrock/{model}", keys=keys)[:2] == (0, "hi")
    (request,) = service.requests

    runtime = botocore.session.Session().get_service_model("bedrock-runtime")
    body = {"messages": [{"role": "user", "content": [{"text": PROMPT}]}]}
    body["inferenceConfig"] = {"maxTokens": 16000}
    theirs = create_serializer("rest-json").serialize_to_request(
        body | {"modelId": model}, runtime.operation_model("ConverseStream")
    )
    assert (request.path, request.body) == (theirs["url_path"], body)

    time_sent = request.headers["x-amz-date"]
    headers = {"content-type": "application/json", "x-amz-date": time_sent}
    headers |= {"x-amz-security-token": token} if token else {}
    signed = AWSRequest("POST", service.url + theirs["url_path"], headers, request.raw)
    signed.context["timestamp"] = time_sent
    signer = SigV4Auth(Credentials("AKIDEXAMPLE", KEY, token), runtime.signing_name, "eu-west-1")
    text = signer.string_to_sign(signed, signer.canonical_request(signed))
    assert request.headers["authorization"] == (
        f"AWS4-HMAC-SHA256 Credential={signer.scope(signed)}, "
        f"SignedHeaders={signer.signed_headers(signer.headers_to_sign(signed))}, "
        f"Signature={signer.signature(text, signed)}"
    )


def test_a_bedrock_api_key_needs_no_signature(ask, service):
    service.play((200, converse()))
    keys = {"AWS_DEFAULT_REGION": "us-east-1", "AWS_BEARER_TOKEN_BEDROCK": KEY}
    assert ask("bedrock/m", keys=keys)[:2] == (0, "hi")
    assert service.requests[0].headers["authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize(
    ("provider", "status", "body"),
    [
        ("openai", 408, error("timeout")),
        ("openai", 409, error("conflict")),
        ("openai", 429, error("slow down", code="rate_limit_exceeded")),
        ("vllm", 502, [b"<html>Bad Gateway</html>"]),
        ("llamacpp", 503, error("Loading model")),
        ("anthropic", 529, error("Overloaded", type="overloaded_error")),
        ("bedrock", 429, {"message": "Too many requests"}),
        ("gemini", 503, error("The model is overloaded")),
    ],
)
def test_a_passing_error_is_tried_again(ask, service, provider, status, body):
    service.play((status, body), (200, GOOD.get(provider, chat())))
    assert ask(f"{provider}/m")[:2] == (0, "hi")
    assert len(service.requests) == 2


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (error("wait"), {"Retry-After": "3600"}),
        (error("wait"), {"Retry-After": formatdate(time.time() + 86400, usegmt=True)}),
        (error("wait"), {"retry-after-ms": "3600000"}),
        (error("wait", details=[{"retryDelay": "3600s"}]), {}),
    ],
)
def test_a_wait_past_the_deadline_is_not_cut_short(ask, service, body, headers):
    service.play((429, body, headers), (200, gemini()))
    code, reply, errors = ask("gemini/m")
    assert (code, reply, len(service.requests)) == (1, None, 1)
    assert "HTTP 429: wait" in errors


@pytest.mark.parametrize(
    ("provider", "response"),
    [
        ("openai", (401, error(f"Incorrect API key provided: {KEY}"))),
        ("openai", (429, error("No quota", type="insufficient_quota"))),
        ("openai", (307, [b"moved"], {"Location": "/elsewhere"})),
        ("deepseek", (402, error("Insufficient Balance"))),
        ("ollama", (404, {"error": "model 'm' not found"})),
        ("anthropic", (429, error("You have reached your API usage limits"))),
        ("anthropic", (400, error("Your credit balance is too low"))),
        ("deepseek", (400, error("The supported API model names are a or b"))),
        ("openai", (400, error("max_tokens is too large: 16000"))),
        ("vllm", (400, {"message": "This model's maximum context length is 8192 tokens."})),
        ("bedrock", (400, {"message": "The maximum tokens you requested exceeds the limit"})),
        ("bedrock", (403, {"message": "The security token is invalid"})),
        ("gemini", (400, error("API key not valid", details=[{"reason": "API_KEY_INVALID"}]))),
    ],
)
def test_an_error_that_every_prompt_would_get_ends_the_work(ask, service, provider, response):
    service.play(response)
    code, reply, errors = ask(f"{provider}/m")
    assert (code, reply, len(service.requests)) == (3, None, 1)
    assert f"HTTP {response[0]}" in errors and f"{provider}/m" in errors


def keeping_alive():
    while True:
        time.sleep(0.05)
        yield b"\n"


@pytest.mark.parametrize(
    ("provider", "response", "cause"),
    [
        ("openai", (400, error("maximum context length")), "maximum context length"),
        ("vllm", (400, error("The maximum context length is 32768 tokens.")), "32768"),
        ("anthropic", (400, error("prompt is too long")), "too long"),
        ("anthropic", (200, claude("model_context_window_exceeded")), "context window"),
        ("openai", (200, chat(finish="content_filter")), "content_filter"),
        ("openai", (200, chat(finish="length")), "cut off"),
        ("openai", (200, chat(None)), "empty"),
        ("openai", (200, [b'{"choices": [{"mess']), "no JSON"),
        ("openai", (200, [b"[" * 100_000]), "no JSON"),
        ("openai", (200, {"choices": {"0": 7}}), "empty"),
        ("openai", (200, [b" " * (1 << 20)] * 64), "too large"),
        ("deepseek", (200, keeping_alive()), "Timeout"),
        ("anthropic", (200, claude("max_tokens")), "cut off"),
        ("anthropic", (200, error("Overloaded")), "Overloaded"),
        ("bedrock", (200, converse("max_tokens")), "cut off"),
        ("gemini", (200, gemini("MAX_TOKENS")), "cut off"),
        ("gemini", (200, {"promptFeedback": {"blockReason": "SAFETY"}}), "SAFETY"),
    ],
)
def test_a_bad_reply_costs_only_its_prompt(ask, service, provider, response, cause):
    service.play(response)
    code, reply, errors = ask(f"{provider}/m", "{timeout_s: 2}")
    assert (code, reply) == (1, None)
    assert cause in errors


def events(*parts):
    """As server-sent events, in pieces that end anywhere."""
    lines = (part if isinstance(part, str) else json.dumps(part) for part in parts)
    body = "".join(f": alive\r\n\r\nevent: e\r\ndata: {line}\r\n\r\n" for line in lines).encode()
    return [body[at : at + 7] for at in range(0, len(body), 7)]


def frames(**parts):
    """As an AWS event stream, which botocore can read."""
    pieces = []
    for kind, part in parts.items():
        name = kind.rstrip("_").encode()
        headers = b"\x0b:event-type\x07" + struct.pack(">H", len(name)) + name
        payload = json.dumps(part).encode()
        prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
        frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
        pieces.append(frame + struct.pack(">I", zlib.crc32(frame)))
    decoder = EventStreamBuffer()
    decoder.add_data(b"".join(pieces))
    assert [json.loads(each.payload) for each in decoder] == list(parts.values())
    return pieces


def delta(finish=None, **fields):
    return {"choices": [{"delta": fields, "finish_reason": finish}]}


STREAMS = {
    "deepseek": events(
        delta(reasoning_content="hm", content=None),
        delta(content="h"),
        delta("stop", content="i"),
        {"choices": [], "usage": {"prompt_tokens": 70, "completion_tokens": 9}},
        "[DONE]",
    ),
    "anthropic": events(
        {"message": {"content": [], "usage": {"input_tokens": 70, "output_tokens": 1}}},
        {"type": "ping"},
        {"delta": {"type": "thinking_delta", "thinking": "hm"}},
        *({"delta": {"type": "text_delta", "text": letter}} for letter in "hi"),
        {"delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 9}},
    ),
    "gemini": events(
        {"candidates": [{"content": {"parts": [{"text": "h"}]}}]},
        {"candidates": [{"content": {"parts": [{"text": "i"}]}, "finishReason": "STOP"}]},
    ),
    "bedrock": frames(
        messageStart={"role": "assistant"},
        contentBlockDelta={"delta": {"reasoningContent": {"text": "hm"}}},
        contentBlockDelta_={"delta": {"text": "hi"}},
        messageStop={"stopReason": "end_turn"},
        metadata={"usage": {"inputTokens": 70, "outputTokens": 9}},
    ),
}


@pytest.mark.parametrize(
    ("provider", "broken"),
    [
        ("deepseek", events(delta(content="half"))),
        ("anthropic", events({"delta": {"text": "half"}}, error("Overloaded"))),
        ("gemini", events({"candidates": [{"content": {"parts": [{"text": "half"}]}}]})),
        ("bedrock", frames(throttlingException={"message": "Too many tokens"})),
    ],
)
def test_a_stream_is_joined_and_one_that_breaks_off_is_tried_again(ask, service, provider, broken):
    service.play((200, broken), (200, STREAMS[provider]))
    assert ask(f"{provider}/m")[:2] == (0, "hi")


def test_reasoning_that_keeps_arriving_may_pass_the_timeout(ask, service):
    def slowly():
        for _ in range(60):
            time.sleep(0.05)
            yield b"".join(events(delta(reasoning_content="hm")))
        yield from STREAMS["deepseek"]

    service.play((200, slowly()))
    assert ask("deepseek/m", "{timeout_s: 2}")[:2] == (0, "hi")


@pytest.mark.parametrize(
    ("provider", "refusal"),
    [
        ("openai", (400, error("Your organization must be verified to stream this model"))),
        ("bedrock", (403, {"Message": "not authorized: bedrock:InvokeModelWithResponseStream"})),
    ],
)
def test_a_service_that_will_not_stream_is_asked_without(ask, service, provider, refusal):
    service.play(refusal, (200, GOOD.get(provider, chat())))
    assert ask(f"{provider}/m")[:2] == (0, "hi")
    assert "stream" not in f"{service.requests[1].path} {service.requests[1].body}"


@pytest.mark.parametrize(("tokens", "code"), [(1024, 1), (700, 1), (1900, 0), (2048, 0)])
def test_a_prompt_that_the_server_cut_is_a_failure(ask, service, tmp_path, tokens, code):
    (tmp_path / "box/a.prompt.txt").write_text("word " * 1800)
    service.play((200, chat() | {"usage": {"prompt_tokens": tokens}}))
    returned, _, errors = ask("ollama/m")
    assert (returned, "raise its context length" in errors) == (code, code == 1)


def test_a_rate_limit_uses_up_no_tries(ask, service):
    service.play(*[(429, error("wait"))] * 3, (200, chat()))
    assert ask("openai/m", "{retries: 1}")[:2] == (0, "hi")


def test_tries_are_bounded(ask, service):
    service.answer = lambda _: (500, error("broken"))
    assert ask("openai/m", "{retries: 1}")[0] == 1
    assert len(service.requests) == 2


def test_a_server_that_is_not_there_is_an_error(ask):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        code, _, errors = ask("llamacpp/m", "{retries: 0}", url=url)
    assert code == 3 and url in errors


@pytest.mark.parametrize(
    ("provider", "variable"),
    [("openai", "OPENAI_API_KEY"), ("anthropic", "ANTHROPIC_API_KEY"), ("bedrock", "ACCESS_KEY")],
)
def test_a_missing_key_is_named_before_anything_is_sent(ask, service, provider, variable):
    code, _, errors = ask(f"{provider}/m", keys={"AWS_REGION": "us-east-1"})
    assert (code, service.requests) == (3, [])
    assert variable in errors


def test_a_key_comes_from_a_dot_env_file_and_never_reaches_a_reply(ask, service, tmp_path):
    (tmp_path / ".env").write_bytes(f'\ufeff# keys\r\nexport OPENAI_API_KEY = "{KEY}"\r\n'.encode())
    service.play((200, chat(f"you sent {KEY}")))
    assert ask("openai/m", keys={})[:2] == (0, "you sent [key]")
    assert service.requests[0].headers["authorization"] == f"Bearer {KEY}"


def test_a_key_cannot_add_a_header(ask, service):
    code, _, errors = ask("openai/m", keys={"OPENAI_API_KEY": "a\r\nx-other: b"})
    assert (code, service.requests) == (2, [])
    assert "OPENAI_API_KEY" in errors


def test_a_command_reads_the_prompt_and_writes_the_reply(ask, tmp_path):
    program = tmp_path / "my model"
    program.write_text('#!/bin/sh\necho "$SCE_TEMPERATURE"; cat\n')
    program.chmod(0o755)
    assert ask(f"command/{program}@0.25")[:2] == (0, f"0.25\n{PROMPT}")
