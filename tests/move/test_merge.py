"""Twins that have both gone on, or of which one was rewound."""

import itertools
import shutil

import pytest
import stopper
from world import World, rows_of

from zcode_toolkit.base.files import lock, long_path


def turns(world, name):
    return [
        "NOTE" if "happened meanwhile" in text else text for text in world.said(name) if not text.startswith("re: ")
    ]


def diverge(world, twin, number=1):
    world.grow("sess_own", f"z{number}")
    world.grow(twin, f"d{number}")


def edit(world, at, words):
    with world.session("sess_own") as session:
        session.rewind(session.messages[at])
        session.prompt(words)
        session.reply(f"re: {words}")


@pytest.mark.parametrize("command", [["switch", "own"], ["sync", "own", "--merge", "--commit"]])
def test_each_gets_the_others_turns_behind_one_note_and_they_can_merge_again(world, twin, command):
    diverge(world, twin)
    assert "sync --merge" in world.refused("sync", "own", "--commit")
    log, rows = world.log(twin).read_bytes(), world.sql("select * from part")
    world.ok(*command)
    assert world.log(twin).read_bytes().startswith(log) and world.sql("select * from part")[: len(rows)] == rows
    assert world.ok("zcode2dsh", "list")[0]["sync"] == "in step"
    diverge(world, twin, 2)
    world.ok(*command)
    assert turns(world, "sess_own")[2:] == ["z1", "NOTE", "d1", "z2", "NOTE", "d2"]
    assert turns(world, twin)[2:] == ["d1", "NOTE", "z1", "d2", "NOTE", "z2"]


@pytest.mark.parametrize("old_layout", [False, True])
def test_a_summary_hides_only_what_it_saw(tmp_path, old_layout):
    world = World(tmp_path, old_layout)
    twin = world.ok("switch", "own")["target_id"]
    diverge(world, twin)
    with world.continuing(twin) as script:
        script.compact("Summary")
    world.ok("switch", "own")
    assert turns(world, twin) == ["Summary", "NOTE", "z1"]
    # An older ZCode would drop what stands in front of a summary, so there it hides nothing.
    wanted = ["Hello", "Hello to you", "z1", "NOTE", "d1", "Summary"] if old_layout else ["z1", "NOTE", "Summary"]
    assert turns(world, "sess_own") == wanted


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("to", ["zcode", "dsh"])
def test_a_kill_at_any_stage_of_a_merge_is_finished_by_the_next_run(world, twin, tmp_path_factory, to):
    diverge(world, twin)
    saved = tmp_path_factory.mktemp("saved") / "stores"
    shutil.copytree(long_path(world.folder), long_path(saved))
    for stage in itertools.count(1):
        shutil.rmtree(long_path(world.folder))
        shutil.copytree(long_path(saved), long_path(world.folder))
        if stopper.stopped("kill", stage, world.words("switch", "own", "--to", to)) == stopper.FINISHED:
            break
        world.ok(*(["switch", "own"] if stage % 2 else ["sync", "--all", "--merge", "--commit"]))
        assert (turns(world, "sess_own")[2:], turns(world, twin)[2:]) == (["z1", "NOTE", "d1"], ["d1", "NOTE", "z1"])
    assert stage > 10


def test_the_client_that_is_left_does_not_hold_up_a_switch(world, twin):
    diverge(world, twin)
    with lock(world.log(twin).with_name("session.lock"), ""):
        world.refused("sync", "own", "--merge", "--commit")
        assert "DSH gets the turns that it lacks at the next switch" in world.run("switch", "own", "--to", "zcode").out
    world.grow("sess_own", "z2")
    assert world.ok("sync", "own", "--commit")["target_id"] == twin
    assert turns(world, twin)[2:] == ["d1", "NOTE", "z1", "z2"]


def test_an_edit_takes_our_copies_back_and_can_be_undone(world, twin):
    world.grow("sess_own", "typo")
    world.ok("switch", "own")
    edit(world, 2, "meant")
    before = world.log(twin).read_bytes()
    done = world.ok("switch", "own")
    assert (done["target_id"], done["report"]["counts"]["taken-back"]) == (twin, 2)
    assert world.said(twin) == world.said("sess_own") and "Rewound in ZCode" in repr(rows_of(world.log(twin)))
    assert world.ok("switch", "own")["action"] == "unchanged"
    world.ok("undo")
    assert world.log(twin).read_bytes() == before


def test_a_rewind_with_nothing_after_it_is_followed_too(world, twin):
    world.grow("sess_own", "regretted")
    world.ok("switch", "own")
    with world.session("sess_own") as session:
        session.rewind(session.messages[2])
    assert "2 rewound messages taken back" in world.run("switch", "own").out
    assert world.said(twin) == ["Hello", "Hello to you"]
    world.ok("undo")
    assert world.said(twin)[-1] == "re: regretted"


@pytest.mark.parametrize("reason", ["it has gone on", "the turn was its own"])
def test_otherwise_the_twin_is_left_behind_named_marked_and_reported(world, twin, reason):
    world.grow("sess_own" if reason == "it has gone on" else twin, "first")
    world.ok("switch", "own")
    if reason == "it has gone on":
        world.grow(twin, "second")
    edit(world, 2, "edited")
    said = world.run("switch", "own", "--to", "dsh").out
    assert f"Left behind in DSH: {twin}" in said and "first" in said
    assert world.read(twin).title == "(left behind) The user's own"
    assert [one["id"] for one in world.ok("sync", "--all")["left_behind"]] == [twin]
    fresh = world.ok("switch", "own")["target_id"]
    assert fresh != twin and world.said(fresh) == world.said("sess_own")
    world.ok("undo")
    assert [(one["id"], one["title"]) for one in world.ok("dsh2zcode", "list")] == [(twin, "The user's own")]


def test_work_in_a_left_behind_twin_can_still_be_carried(world, twin):
    diverge(world, twin)
    fresh = world.ok("sync", "own", "--from", "zcode", "--commit")["target_id"]
    world.ok("switch", twin)
    world.ok("switch", "own")
    assert turns(world, fresh)[2:] == ["z1", "NOTE", "d1"] and "left_behind" not in world.ok("sync", "--all")


def test_a_twin_that_was_open_when_it_was_left_behind_is_marked_later(world, twin):
    diverge(world, twin)
    with lock(world.log(twin).with_name("session.lock"), ""):
        assert "is not yet titled" in world.run("sync", "own", "--from", "zcode", "--commit").out
    world.ok("switch", "own")
    assert world.read(twin).title.startswith("(left behind)")


def test_work_in_a_former_twin_is_reported_and_naming_it_carries_it(world, twin):
    world.grow(twin, "there")
    world.ok("sync", "own", "--from", "zcode", "--commit")
    world.grow(twin, "later")
    assert [one["id"] for one in world.ok("switch", "sess_own")["left_behind"]] == [twin]
    done = world.ok("switch", twin)
    assert done["client"] == "zcode" and world.said(done["target_id"])[-1] == "re: later"


def test_a_twin_that_was_rewound_to_nothing_is_not_what_the_user_is_left_with(world, twin):
    with world.session("sess_own") as session:
        session.rewind(session.messages[0])
    assert world.said(world.ok("switch", "own")["target_id"])[:2] == ["Hello", "Hello to you"]
