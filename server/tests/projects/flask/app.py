"""A Flask webhook, with routes for what else an ordinary application counts on."""

import hashlib
import hmac
import os
import random
import secrets
import ssl
import urllib.request
import uuid
from collections.abc import Iterator

import requests
from berth import kv
from flask import Flask, abort, render_template, request

app = Flask(__name__)
SECRET = os.environ["WEBHOOK_SECRET"].encode()


@app.post("/webhook")
def webhook() -> dict[str, object]:
    expected = "sha256=" + hmac.new(SECRET, request.data, hashlib.sha256).hexdigest()
    if not hmac.compare_digest(expected, request.headers.get("X-Signature", "")):
        abort(401)
    kv.set(f"event:{request.json['id']}", request.data)
    told = requests.post(f"{os.environ['API']}/told", data=iter([b"a", b"bc"]), timeout=20)
    with urllib.request.urlopen(
        f"{os.environ['API']}/bytes?100000", context=ssl.create_default_context()
    ) as answer:
        length = len(answer.read())
    return {"told": told.status_code, "length": length, "keys": list(kv.keys("event:"))}


@app.get("/elsewhere")
def elsewhere() -> str:
    try:
        return requests.get("https://elsewhere.invalid/", timeout=20).text
    except requests.ConnectionError as error:
        return str(error)


@app.get("/random")
def numbers() -> str:
    return f"{random.random()} {secrets.token_hex()} {uuid.uuid4()}"


@app.get("/hello/<name>")
def hello(name: str) -> str:
    return render_template("hello.html", name=name)


@app.get("/late")
def late() -> str:
    return str(__import__("fractions").Fraction(2, 4))


@app.get("/files")
def files() -> str:
    return " ".join(name for *_, names in os.walk(app.root_path) for name in names)


@app.get("/broken")
def broken() -> Iterator[str]:
    yield "the start"
    raise RuntimeError("on purpose")
