"""The real frameworks, with a scripted model whose first call times out, and which then calls again."""

import asyncio
import contextlib
from typing import Annotated

import agents
import mcp
import pytest
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, ToolRuntime, tools_condition
from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel

from onceward import Invalid
from onceward.adapters import agents_errors, langgraph_errors, mcp_errors

CALL = {"invoice": "inv-7", "cents": 4200}
OTHER = {"invoice": "inv-7", "cents": 9900}


class Receipt(BaseModel):
    id: str


class Bank:
    """It takes a payment at once, and answers only when the test lets it."""

    def __init__(self):
        self.payments, self.paid, self.answer = [], asyncio.Event(), asyncio.Event()

        async def pay(invoice: str, cents: int = 100) -> Receipt:
            """Pay an invoice.

            Args:
                invoice: The invoice's number.
                cents: The amount.
            """
            self.payments.append(cents)
            self.paid.set()
            await self.answer.wait()
            return Receipt(id="tr_1")

        self.pay = pay


@pytest.fixture
def bank():
    return Bank()


@pytest.fixture(params=[True, False], ids=["detached", "cancelled"])
def detach(request):
    return request.param


@pytest.fixture
def pay(store, namespace, bank, detach):
    return store.once(namespace=namespace, step="{invoice}/pay", detach=detach)(bank.pay)


def check(bank, detach, retry, other):
    """Check what the model read after it repeated its call, and after it changed the amount."""
    assert bank.payments == [4200]
    assert ("tr_1" if detach else "[onceward] This action MAY HAVE taken effect") in retry
    assert "[onceward] This call was not run" in other
    assert ("HAS RUN, with other arguments" if detach else "MAY HAVE taken effect") in other


async def time_out(call, bank):
    """Give up on a call once the bank has its payment, as a caller's timeout would."""
    task = asyncio.ensure_future(call)
    await bank.paid.wait()
    task.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await task


def test_langgraph(pay, bank, detach):
    script = iter([CALL, {"cents": 1}, CALL, OTHER, None])

    def model(state):
        arguments = next(script)
        calls = [{"name": "pay", "args": arguments, "id": str(len(state["messages"]))}] if arguments else []
        return {"messages": [AIMessage("", tool_calls=calls)]}

    builder = StateGraph(MessagesState).add_node("model", model)
    builder.add_node("tools", ToolNode([tool(pay)], handle_tool_errors=langgraph_errors))
    builder.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    graph = builder.compile()

    async def main():
        await time_out(graph.ainvoke({"messages": ["Pay inv-7."]}), bank)
        bank.answer.set()
        return await graph.ainvoke({"messages": ["Pay inv-7."]})

    malformed, *later = [message.content for message in asyncio.run(main())["messages"] if message.type == "tool"]
    assert "invoice: Field required" in malformed
    check(bank, detach, *later)
    assert tool(pay).tool_call_schema.model_json_schema() == tool(bank.pay).tool_call_schema.model_json_schema()


def test_openai_agents(pay, bank, detach):
    def timed_out(context, error):
        bank.answer.set()
        return "timed out"

    guarded = agents.function_tool(
        pay, failure_error_function=agents_errors, timeout=1, timeout_error_function=timed_out
    )
    calls = [[function_call("pay", arguments, call_id=str(i))] for i, arguments in enumerate([CALL, CALL, OTHER])]
    model = ScriptedModel([*calls, [assistant_message("Done.")]])
    agent = agents.Agent(name="payer", model=model, tools=[guarded])
    asyncio.run(agents.Runner.run(agent, "Pay inv-7.", run_config=agents.RunConfig(tracing_disabled=True)))

    first, *later = [item["output"] for item in model.last_call.input if item.get("type") == "function_call_output"]
    assert first == "timed out"
    check(bank, detach, *later)
    bare = agents.function_tool(bank.pay)
    assert (guarded.name, guarded.description) == (bare.name, bare.description)
    assert guarded.params_json_schema == bare.params_json_schema


def test_mcp(pay, bank, detach, look):
    server, bare = MCPServer("payer"), MCPServer("payer")
    server.tool()(mcp_errors(pay))
    bare.tool()(bank.pay)

    async def main():
        assert await server.list_tools() == await bare.list_tools()
        async with mcp.Client(server) as client:
            await time_out(client.call_tool("pay", CALL), bank)
            if not detach:  # The cancellation reaches the server in a message of its own.
                await asyncio.to_thread(look, step="inv-7/pay", wait=10)
            bank.answer.set()
            return [await client.call_tool("pay", arguments) for arguments in (CALL, OTHER)]

    retry, other = asyncio.run(main())
    check(bank, detach, retry.content[0].text, other.content[0].text)
    assert (retry.is_error, other.is_error) == (not detach, True)


def test_a_sync_mcp_tool_with_a_context(store, namespace):
    server, requests = MCPServer("payer"), []

    @server.tool()
    @mcp_errors
    @store.once(namespace=namespace, step="{invoice}/pay", ignore=["ctx"])
    def pay(invoice: str, cents: int, ctx: Context) -> str:
        requests.append(type(ctx))
        return "tr_1"

    async def main():
        async with mcp.Client(server) as client:
            return [(await client.call_tool("pay", arguments)).content[0].text for arguments in (CALL, CALL, OTHER)]

    first, retry, other = asyncio.run(main())
    assert (first, retry, requests) == ("tr_1", "tr_1", [Context])
    assert "HAS RUN" in other


@pytest.mark.parametrize(
    "context",
    [
        Context | None,
        agents.RunContextWrapper[int],
        agents.tool_context.ToolContext,
        ToolRuntime,
        RunnableConfig,
        Annotated[str, InjectedToolCallId],
    ],
)
def test_a_frameworks_context_is_refused_with_the_remedy(store, context):
    def pay(ctx: context, invoice: str): ...

    with pytest.raises(Invalid, match=r"ignore=\['ctx'\]"):
        store.once(namespace="n", step="{invoice}")(pay)
