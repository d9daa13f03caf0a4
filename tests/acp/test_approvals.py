"""Permission requests, questions and plans, put to the editor."""

import asyncio

import pytest
from fake_zcode_editor import (
    PERMISSION,
    QUESTION,
    card,
    content,
    in_a_loop,
    moved,
    picks,
)
from fake_zcode_schema import ALWAYS


async def fails(editor):
    raise pytest.importorskip("acp").RequestError(-32603, "The editor broke.")


async def never(editor):
    await asyncio.Event().wait()


async def cancels(editor):
    await editor.cancel()
    return picks("allow_once")


@pytest.mark.parametrize(
    ("choose", "answer"),
    [
        (picks("allow_once"), {"decision": "allow"}),
        (picks("allow_project"), ALWAYS),
        (picks("deny"), {"decision": "deny", "reason": "The user did."}),
        (picks("not offered"), {"decision": "deny"}),
        ({"outcome": "cancelled"}, {"decision": "deny"}),
        (fails, {"decision": "deny"}),
        (never, {"decision": "deny"}),
        (cancels, {"decision": "deny"}),
    ],
)
@in_a_loop
async def test_permission_is_asked_once_and_denied_unless_given(machine, choose, answer):
    async with machine.editor(choose=choose, setup="approvals.ANSWER_SECONDS = 0" * (choose is never)) as editor:
        await editor.new()
        assert await editor.prompt("permission") == ("cancelled" if choose is cancels else "end_turn")
    assert machine.records(PERMISSION) == [answer]
    allowed = answer["decision"] == "allow"
    assert editor.updates == [
        card("c1", "Bash", "execute", {}),
        card("c1", "Bash rm x", "execute", {"command": "rm x"}, "tool_call_update"),
        moved("c1", "completed" if allowed else "failed", content("Removed." if allowed else "Permission was denied.")),
    ]
    if choose is not never:  # That one may be withdrawn before the client has passed it on.
        (question,) = editor.questions
        assert [option["kind"] for option in question["options"]] == ["allow_once", "allow_always", "reject_once"]
        assert (question["call"]["title"], question["call"]["content"]) == ("Bash rm x", [content("It deletes.")])


@in_a_loop
async def test_a_subagent_may_ask_but_an_unknown_session_may_not(machine):
    async with machine.editor(choose=picks("allow_once")) as editor:
        await editor.new()
        await editor.prompt("subagent")
        await editor.prompt("stranger")
    assert machine.records(PERMISSION) == [{"decision": "allow"}, {"decision": "deny"}]
    assert editor.updates == [card("c1", "Bash rm x", "execute", {"command": "rm x"}), moved("c1", "completed")]


@pytest.mark.parametrize(
    ("script", "option", "answer"),
    [
        ("question", "answer-2", {"action": "accept", "content": {"answers": {"Which one?": "Postgres"}}}),
        ("question", "skip", {"action": "decline"}),
        ("plan", "approve", {"action": "accept", "content": {"answer": "approve"}}),
        ("plan", "reject", {"action": "decline"}),
    ],
)
@in_a_loop
async def test_questions_and_plans_are_put_to_the_editor(machine, script, option, answer):
    async with machine.editor(choose=picks(option)) as editor:
        await editor.new()
        await editor.prompt(script)
    assert machine.records(QUESTION) == [answer]
    (question,) = editor.questions
    if script == "plan":
        assert question["call"]["content"] == [content("1. Do it.")]
    else:
        assert [one["name"] for one in question["options"]] == ["SQLite", "Postgres", "Do not answer"]


@in_a_loop
async def test_requests_for_the_desktop_are_refused(machine):
    async with machine.editor() as editor:
        await editor.new()
        assert await editor.prompt("host") == "end_turn"
    assert machine.records("interaction/requestOfficialMcpAuthHeaders")[0]["ok"] is False
    for method in ("interaction/requestCredentialCipher", "automation/list"):
        assert machine.records(method)[0]["code"] == -32601


@pytest.mark.parametrize(
    ("chosen", "systems"),
    [
        (["answer-3", "answer-1", "done", "answer-2"], ["BSD", "Linux"]),
        (["answer-1", "answer-2", "answer-3", "answer-2"], ["Linux", "Mac", "BSD"]),
        (["answer-1", "skip"], None),
        (["answer-1", "answer-1"], None),
        (["done"], None),
    ],
)
@in_a_loop
async def test_a_question_may_take_several_answers(machine, chosen, systems):
    async def choose(editor):
        return picks(chosen[len(editor.questions) - 1])

    async with machine.editor(choose=choose) as editor:
        await editor.new()
        await editor.prompt("questions")
    accepted = {"action": "accept", "content": {"answers": {"Which systems?": systems, "Which shell?": "fish"}}}
    assert machine.records(QUESTION) == [accepted if systems else {"action": "decline"}]
    assert len(editor.questions) == len(chosen)
    assert "Mac: Test on Mac." in editor.questions[0]["call"]["content"][0]["content"]["text"]
    if "done" in chosen[1:]:
        assert [one["name"] for one in editor.questions[2]["options"]] == ["Mac", "Done: BSD, Linux", "Do not answer"]


@in_a_loop
async def test_the_question_of_a_background_subagent_outlives_the_parents_turn(machine):
    async def choose(editor):
        await editor.hears("Asking.")
        return picks("allow_once")

    async with machine.editor(choose=choose) as editor:
        await editor.new()
        assert await editor.prompt("detach_and_ask") == "end_turn"
    assert editor.of_kind("tool_call_update") == [moved("c1", "completed")]
