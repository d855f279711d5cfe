"""The plain client: resends, failover, the pin, credentials, and a data directory."""

import asyncio
import gc
import re
import shutil
import signal
import ssl
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import free_ports, onceward, program, until

from onceward import Client, StoreError, Unavailable, _gate
from onceward._servers import Servers
from onceward.ops import Claim, Commit, Lookup, Mark


def test_a_resend_repeats_its_attempt(flaky, proxy, namespace):
    proxy.rule = lambda *_: len(proxy.requests) == 1 and "lose reply"
    answer = flaky.do(Claim(namespace=namespace, key="k"))
    assert (answer.outcome, answer.record.attempts) == ("claimed", 1)
    assert proxy.sent("claim")[0] == proxy.sent("claim")[1]
    commit = Commit(namespace=namespace, key="k", token=answer.record.token, result=b"\xff")
    assert asyncio.run(flaky.do_async(commit)).record.result == b"\xff"


def test_a_claim_with_the_callers_attempt_is_not_withdrawn(flaky, proxy, namespace, look):
    proxy.rule = lambda *_: "lose reply" if len(proxy.requests) == 1 else "refuse"
    with pytest.raises(StoreError) as caught:
        flaky.do(Claim(namespace=namespace, key="k", attempt="mine"))
    flaky.close()
    assert (caught.value.applied, proxy.sent("release"), look("k").state) == ("unknown", [], "pending")


def test_no_redirect_is_followed_and_no_proxy_is_used(proxy, address, namespace, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"http://{proxy.address}")
    monkeypatch.delenv("NO_PROXY", raising=False)
    with Client(address) as direct:
        direct.do(Lookup(key="k"))
    assert not proxy.requests
    proxy.rule = lambda *_: "redirect"
    with Client(proxy.address, timeout=0.5) as client, pytest.raises(StoreError, match="HTTP 307"):
        client.do(Lookup(key="k"))
    assert {operation for operation, _ in proxy.requests} == {"lookup"}


def test_a_crowd_of_waiting_duplicates_does_not_starve_the_original(store, namespace):
    effects = []

    @store.once(namespace=namespace, step="pay", wait=30)
    async def pay():
        effects.append(1)
        return await asyncio.to_thread(until, lambda: store._store._waiting == 128)

    async def main():
        return await asyncio.gather(*(pay() for _ in range(200)))

    assert asyncio.run(main()) == [True] * 200
    assert effects == [1]


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["dead", "silent"])
def test_work_survives_the_loss_of_the_leader(start_node, fault):
    peers = ",".join(f"n{i}=127.0.0.1:{port}" for i, port in enumerate(free_ports(3)))
    nodes = [start_node(f"n{i}", "--name", f"n{i}", "--peers", peers) for i in range(3)]
    leader = until(lambda: next((node for node in nodes if node.role() == "leader"), None))
    nodes.sort(key=lambda node: node is leader)
    effects = []
    with Client([node.address for node in nodes], timeout=20) as client:
        client.do(Lookup(key="k"))
        until(lambda: client.do(Lookup(key="k")) and nodes[client._store._nodes._current].role() == "leader")

        @client.once(namespace="n", step="{n}/pay", wait=30)
        def pay(n: int) -> int:
            effects.append(n)
            if n == 10:
                leader.process.send_signal(fault)
            return n

        with ThreadPoolExecutor(6) as pool:
            calls = sorted([*range(30)] * 2)
            assert list(pool.map(pay, calls)) == calls
    assert sorted(effects) == list(range(30))


@pytest.mark.parametrize("replacement", ["another store", "an old copy"])
def test_the_client_keeps_to_its_store(start_node, tmp_path, replacement):
    node = start_node("data")
    address = node.address
    node.kill()
    if replacement == "an old copy":
        shutil.copytree(tmp_path / "data", tmp_path / "other", ignore=shutil.ignore_patterns("socket"))
    node = start_node("data", listen=address)
    with Client(node.address, timeout=1.5) as client:
        pay = client.once(namespace="n", key="k")(lambda: "ran")
        assert pay() == "ran"
        node.kill()
        assert start_node("other", listen=address).address == address
        with pytest.raises(Unavailable, match="copy" if replacement == "an old copy" else "cluster"):
            pay()


def test_tls_and_a_token_that_is_replaced(start_node, tmp_path):
    onceward("certs", "n1=127.0.0.1", "--dir", tmp_path)
    access, ca, file = tmp_path / "access.json", tmp_path / "ca.crt", tmp_path / "token"
    token = onceward("access", "add", "a", "--role", "write", "--all-namespaces", "--access-file", access)
    flags = ["--tls-cert", tmp_path / "n1.crt", "--tls-key", tmp_path / "n1.key", "--access-file", access]
    address = start_node("data", *flags).address

    with Client(address, tls=ssl.create_default_context(cafile=ca), access_token=token) as client:
        held = client.do(Claim(key="k")).record
    file.write_text("owa_old")
    with Client(address, ca_file=ca, access_token_file=file) as client, ThreadPoolExecutor() as pool:
        commit = pool.submit(client.do, Commit(key="k", token=held.token))
        for _ in range(2):  # Only a holder waits for a good token.
            with pytest.raises(StoreError, match="unauthorized") as caught:
                client.do(Mark(key="other"))
        assert "owa_old" not in str(caught.value)
        file.write_text(token)
        assert commit.result().outcome == "ok"
        file.unlink()
        assert client.do(Lookup(key="k")).record.state == "committed"
    for url, message in [(f"https://{address}", "CERTIFICATE_VERIFY_FAILED"), (address, "serves TLS")]:
        with Client(url, timeout=0.5) as client, pytest.raises(StoreError, match=message):
            client.do(Lookup(key="k"))


@pytest.mark.parametrize(
    ("text", "token", "expected"),
    [
        (":7401", None, ("127.0.0.1:7401", "", False)),
        ("[::1]", "t", ("[::1]:7400", "", False)),
        ("store.invalid", "t", ("store.invalid:7400", "", True)),
        ("http://store.invalid/base/", "t", ("store.invalid:80", "/base", False)),
    ],
)
def test_addresses_and_when_a_token_brings_tls(text, token, expected):
    [address], _ = asyncio.run(Servers(text, token, None, None, None).locate())
    assert (str(address), address.path, bool(address.tls)) == expected


@pytest.mark.parametrize(
    "options",
    [
        {},
        *({"addresses": text} for text in [[], "", "7400", "a:b", "a b", "a..b", "ftp://a", "a:0", "u:secret@a"]),
        {"addresses": "a", "data": "d"},
        {"addresses": "a", "access_token": "secret\nword"},
        {"addresses": "a", "access_token": ""},
        {"addresses": "a", "cluster": ""},
        {"addresses": "a", "tls": False},
        {"data": ""},
    ],
    ids=str,
)
def test_bad_settings_are_refused(options):
    with pytest.raises(ValueError) as caught:
        Client(**options)
    assert "secret" not in str(caught.value)


def test_a_directory_needs_no_server_and_its_program_is_restarted_pinned(tmp_path):
    data, effects = tmp_path / "data", []

    def kill_share():
        process = client._store._nodes.target._process
        process.kill()
        process.wait()

    with Client(data=data, timeout=2) as client:

        @client.once(namespace="n", key="k")
        def pay():
            effects.append(1)
            kill_share()
            return "tr_1"

        assert pay() == pay() == "tr_1"
        assert "tr_1" in onceward("lookup", "k", "--namespace", "n", "--data", data, "--json")
        kill_share()
        shutil.rmtree(data)
        with pytest.raises(Unavailable, match="could not open"):
            pay()
    assert effects == [1]


def test_closing_ends_the_directorys_program(tmp_path):
    with Client(data=tmp_path / "data") as client:
        process = client._store._nodes.target._process
    assert process.poll() == 0
    with pytest.raises(FileNotFoundError, match="PATH"):
        Client(data=tmp_path / "data", binary=tmp_path / "missing")


def test_a_queued_request_outlasts_its_timeout_while_others_are_answered_and_not_otherwise(monkeypatch):
    async def main():
        clock = [0]
        for owner, name in [(_gate, "monotonic"), (asyncio.get_running_loop(), "time")]:
            monkeypatch.setattr(owner, name, lambda: clock[0])
        gate = _gate.Gate()

        async def advance(seconds):
            clock[0] += seconds
            for _ in range(10):
                await asyncio.sleep(0)

        turns = asyncio.gather(*(gate.enter(100) for _ in range(_gate.MAX_REQUESTS + 3)), return_exceptions=True)
        await advance(0)
        for answered in (True, False):
            await advance(90)
            gate.leave(answered)
        await advance(90)
        return await turns

    *admitted, last = asyncio.run(main())
    assert (set(admitted), last.code) == ({None}, "unavailable")


def test_a_client_that_is_dropped_ends_its_program(tmp_path):
    client = Client(data=tmp_path / "data")
    client.once(namespace="n", key="k")(lambda: 1)()
    process = client._store._nodes.target._process
    del client
    until(lambda: gc.collect() >= 0 and process.poll() == 0)


def test_the_readmes_example_pays_once(tmp_path, monkeypatch):
    example = re.search(r"```python\n(.*?)```", (Path(__file__).parents[1] / "README.md").read_text(), re.DOTALL)[1]
    monkeypatch.chdir(tmp_path)
    with program(example) as process:
        assert process.communicate()[0].splitlines() == ["paying inv-7", *["Receipt(invoice='inv-7', cents=4200)"] * 2]
