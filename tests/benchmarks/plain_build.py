"""The baseline of every throughput ratio: the gateway that one would write first.

aiomqtt, pydantic, river's scaler and linear model, and one XGBoost prediction, one SQLite commit and one
publication per message.
"""

import asyncio
import json
import socket
import sqlite3
import sys
from datetime import datetime

import aiomqtt
import numpy as np
import xgboost
from pydantic import BaseModel
from river import linear_model, preprocessing

ANALYTES = ("hct", "hgb", "wbc", "plt", "mpv")


class Message(BaseModel):
    sample_id: str = ""
    treatment_id: str = ""
    measured_at: datetime | None = None
    values: dict[str, float | None] = {}
    absorbance: list[float] = []


async def serve(port, file, width):
    random = np.random.default_rng(0)
    rows = random.normal(size=(500, width))
    booster = xgboost.train({"nthread": 1}, xgboost.DMatrix(rows, rows[:, 0]), 100)
    scaler, linear = preprocessing.StandardScaler(), linear_model.LinearRegression()
    db = sqlite3.connect(file)
    db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE log (input, result)")
    nodelay = [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)]
    async with aiomqtt.Client("127.0.0.1", port, socket_options=nodelay) as client:
        await client.subscribe("hemogate/main/in/#", qos=1)
        print("ready", flush=True)
        async for delivery in client.messages:
            message = Message.model_validate_json(delivery.payload)
            row = message.absorbance or [message.values.get(name) or 0.0 for name in ANALYTES]
            scaler.learn_one(features := dict(enumerate(row)))
            online = linear.predict_one(scaled := scaler.transform_one(features))
            linear.learn_one(scaled, scaled[0])
            batch = float(booster.inplace_predict(np.array([row]))[0])
            result = json.dumps({"sample_id": message.sample_id, "online": online, "batch": batch})
            with db:
                db.execute("INSERT INTO log VALUES (?, ?)", (delivery.payload, result))
            await client.publish("hemogate/main/out/flags/plain", result, qos=1)


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1]), sys.argv[2], int(sys.argv[3])))
