"""Naming a session."""


def test_a_session_is_named_by_id_prefix_or_title(world):
    with world.session("sess_other", "Another") as session:
        session.prompt("x")
    assert [world.ok("zcode2dsh", "inspect", name)["id"] for name in ("sess_ow", "ot", "Another")] == [
        "sess_own",
        "sess_other",
        "sess_other",
    ]
    message = world.refused("zcode2dsh", "export", "sess_o")
    assert "sess_own" in message and "sess_other" in message
    assert "zcode2dsh list" in world.refused("zcode2dsh", "export", "nothing")
