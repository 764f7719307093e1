import json
import socket

import paho.mqtt.client as paho
from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from hemogate.gateway.mqtt import packets
from tests.support.client import Client
from tests.support.processes import Gateway
from tests.support.site import cbc

SIZES = st.sampled_from([0, 1, 115, 127, 128, 16_370, 16_384, 70_000])


@given(
    st.lists(st.tuples(st.text(min_size=1), SIZES, st.integers(1, 65_535))),
    st.integers(1, 5000),
    st.booleans(),
)
def test_publications_survive_any_cutting_of_the_stream(messages, step, version_5):
    sent = [(topic, b"x" * size, packet_id) for topic, size, packet_id in messages]
    stream = b"".join(packets.publish(*message, False, version_5) for message in sent)
    buffer, read = bytearray(), []
    for start in range(0, len(stream), step):
        buffer += stream[start : start + step]
        read += [packets.read_publish(*packet, version_5) for packet in packets.take_packets(buffer)]
    assert (read, buffer) == (sent, b"")


def test_a_broker_that_refuses_mqtt_5_is_tried_with_3_1_1(tmp_path):
    unacceptable_protocol_version, levels = b"\x20\x02\x00\x01", []
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(120)
        with Gateway(f"mqtt://127.0.0.1:{server.getsockname()[1]}", tmp_path / "data", wait=False):
            for _ in range(2):
                with server.accept()[0] as connection:
                    levels.append(connection.recv(4096).partition(b"MQTT")[2][0])
                    connection.sendall(unacceptable_protocol_version)
    assert levels == [5, 4]


def test_a_device_may_use_properties_and_any_qos(broker, start_gateway):
    start_gateway()
    properties = Properties(PacketTypes.PUBLISH)
    properties.UserProperty = ("note", "x" * 300)
    device = paho.Client(paho.CallbackAPIVersion.VERSION2, protocol=paho.MQTTv5)
    device.connect("127.0.0.1", broker.port)
    device.loop_start()
    with Client(broker.port) as client:
        for qos in range(3):
            payload = json.dumps(cbc(sample_id=f"S{qos}"))
            device.publish(
                "hemogate/main/in/cbc/größe", payload, qos, properties=properties
            ).wait_for_publish()
        assert [result["sample_id"] for result in client.wait_for(3)] == ["S0", "S1", "S2"]
        assert client.received[0][0] == "hemogate/main/out/flags/größe"
    device.disconnect()
    device.loop_stop()
