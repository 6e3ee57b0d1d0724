"""A LangGraph agent, which keeps replies by their ids and hands a tool's error to its model."""

import sys

from conftest import chaos, write_scenarios

AGENT = """import shapewatch
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

@shapewatch.watch("stock", require={"available": bool})
def stock():
    "Looks the item up."
    return {"available": True}

for model in ChatOpenAI(model="m", use_responses_api=True), ChatAnthropic(model="m"):
    ask = model.bind_tools([stock]).invoke
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [ask(state["messages"])]})
    graph.add_node("tools", ToolNode([stock], handle_tool_errors=True))
    graph.add_edge(START, "model").add_edge("tools", "model")
    graph.add_conditional_edges("model", tools_condition)
    messages = graph.compile().invoke({"messages": ["Is it in stock?"]})["messages"]
    assert [it.type for it in messages] == ["human", "ai", "tool", "ai"]
    print("I could not check." if messages[2].status == "error" else messages[2].content)"""


def test_a_correct_agent_passes_whatever_addresses_it_inherits(tmp_path, monkeypatch):
    for name in "OPENAI_API_BASE", "ANTHROPIC_API_URL":
        monkeypatch.setenv(name, "nowhere")
    delay = {"kind": "latency", "min_ms": 1, "max_ms": 1}
    write_scenarios(tmp_path, "llm_chat", None, {"slow": delay})
    status, report = chaos(tmp_path, "run", "--", sys.executable, "-c", AGENT)
    assert (status, report["run_outcome"], report["injected_faults"]) == (0, "PASS", 4)


def test_a_refusal_that_the_framework_catches_is_still_loud(tmp_path):
    status, report = chaos(tmp_path, "sweep", "--", sys.executable, "-c", AGENT)
    assert (status, report["fields"][0]["verdict"]) == (0, "failed_loudly")
