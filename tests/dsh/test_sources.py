"""Reading DSH logs of older formats, and from an export zip."""

import hashlib
import zipfile

import old_logs
import pytest
from world import lines_of, plain, rows_of

from zcode_toolkit.base.files import publish
from zcode_toolkit.dsh.rules.checker import image_facts
from zcode_toolkit.model.conversation import entry_text
from zcode_toolkit.samples.zcode import png


@pytest.mark.parametrize("version", [0, 1, 2, 3])
def test_older_formats_are_read_like_v4(world, version):
    rows = old_logs.sample(world, "session-old", version)
    assert world.replay(world.convert("session-old")) == old_logs.SAMPLE_REPLAY
    assert world.ok("dsh", "scan")["findings"] == [] and world.ok("dsh2zcode", "list")[0]["sync"] == "in step"
    rows[-1]["data"]["plugin-note"] = 1
    world.write_log(rows)
    assert world.replay(world.convert("session-old", "--copy")) == old_logs.SAMPLE_REPLAY


def test_an_export_zip_is_read_in_memory_with_its_children_and_files(world, tmp_path):
    image, notes = png(5, 5, 5), b"brand notes"
    digests = [hashlib.sha256(data).hexdigest() for data in (image, notes)]
    with world.script("child", origin="subagent", parentSession="session-z", delegationDepth=1) as script:
        script.prompt("help")
    with world.script("session-z") as script:
        file = {
            "type": "file",
            "attachment": {"attachmentId": f"sha256:{digests[1]}", "name": "brand.txt", "bytes": len(notes)},
        }
        script.prompt({"type": "image", "attachment": image_facts(image)}, file)
    entries = {
        "session.v3.jsonl": lines_of(old_logs.downgrade(rows_of(world.log("session-z")), 3)),
        "subagents/child/session.v4.jsonl": plain(world.log("child")),
        f"media/sha256:{digests[0]}.png": image,
        f"files/{digests[1][:2]}/{digests[1]}/brand.txt": notes,
    }
    with zipfile.ZipFile(tmp_path / "export.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in {**entries, "../evil.txt": b"x"}.items():
            archive.writestr(name, data)
            if "evil" not in name:
                publish(tmp_path / "unzipped" / name.replace(":", "_"), [data])
    for source in ("export.zip", "unzipped"):
        moved = world.read(world.convert(tmp_path / source, "--copy"))
        assert [item.read() for item in moved.entries[0].content] == [image, notes]
        assert entry_text(moved.children[0].entries[0]) == "help" and moved.children[0].id.startswith(
            "sess_subagent_agent_"
        )
    assert not (tmp_path.parent / "evil.txt").exists() and len(world.sql("select * from tasks", index=True)) == 2
    (tmp_path / "cut.zip").write_bytes((tmp_path / "export.zip").read_bytes()[:300])
    assert "not a readable zip" in world.refused("dsh2zcode", "convert", tmp_path / "cut.zip")
