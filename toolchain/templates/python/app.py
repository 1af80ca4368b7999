import os

from berth import kv
from flask import Flask

app = Flask(__name__)


@app.get("/")
def hello() -> str:
    return f"{os.environ['GREETING']} from Python!\n"


@app.get("/visits")
def visits() -> dict[str, int]:
    # Every request gets a fresh sandbox, so what must last goes in a store.
    return {"visits": kv.increment("visits")}
