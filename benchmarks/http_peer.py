"""river behind Starlette: `python http_peer.py SWITCH_SECONDS` learns from stdin and serves /predict."""

import json
import socket
import sys
import threading

import orjson
import uvicorn
from river import linear_model, preprocessing
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

model = preprocessing.StandardScaler() | linear_model.LinearRegression()
learned = 0


def learn():
    global learned
    for line in sys.stdin.buffer:
        x = orjson.loads(line)
        y = x.pop("y")
        model.predict_one(x)
        model.learn_one(x, y)
        learned += 1


async def predict(request):
    return JSONResponse({"y_pred": model.predict_one(json.loads(await request.body()))})


async def report(request):
    return JSONResponse({"learned": learned})


if __name__ == "__main__":
    sys.setswitchinterval(float(sys.argv[1]))
    listener = socket.socket(proto=socket.IPPROTO_TCP)
    listener.bind(("127.0.0.1", 0))
    listener.listen()
    threading.Thread(target=learn, daemon=True).start()
    print(f"Serving on http://127.0.0.1:{listener.getsockname()[1]}/", file=sys.stderr, flush=True)
    app = Starlette(routes=[Route("/predict", predict, methods=["POST"]), Route("/report", report)])
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])
