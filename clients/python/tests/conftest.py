import asyncio
import functools
import os
import uuid

import pytest
from harness import Node, Proxy

from onceward import Client
from onceward.ops import Lookup

os.environ.update(
    LANGSMITH_TRACING="false",
    LANGCHAIN_TRACING_V2="false",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    OTEL_SDK_DISABLED="true",
)


@pytest.fixture(scope="session")
def address(tmp_path_factory):
    node = Node(tmp_path_factory.mktemp("node") / "data")
    try:
        yield node.address
    finally:
        node.kill()


@pytest.fixture
def start_node(tmp_path):
    nodes = []

    def start(name, *flags, **options):
        nodes.append(Node(tmp_path / name, *flags, **options))
        return nodes[-1]

    yield start
    for node in nodes:
        node.kill()


@pytest.fixture
def store(address):
    with Client(address) as client:
        yield client


@pytest.fixture
def proxy(address):
    with Proxy(address) as server:
        yield server
        server.shutdown()


@pytest.fixture
def flaky(proxy):
    """A client that goes through the proxy, and soon gives up."""
    with Client(proxy.address, timeout=1) as client:
        yield client


@pytest.fixture
def namespace():
    return uuid.uuid4().hex


@pytest.fixture
def look(store, namespace):
    return lambda key=None, **fields: store.do(Lookup(namespace=namespace, key=key, **fields)).record


@pytest.fixture(params=["sync", "async"])
def once(request, store, namespace):
    """The decorator. In its async form it guards a coroutine, which each call runs in a new event loop."""

    def decorator(client=store, **options):
        decorate = client.once(namespace=namespace, **options)

        def as_async(function):
            @decorate
            @functools.wraps(function)
            async def guarded(*args, **kwargs):
                return function(*args, **kwargs)

            return lambda *args, **kwargs: asyncio.run(guarded(*args, **kwargs))

        return decorate if request.param == "sync" else as_async

    return decorator
