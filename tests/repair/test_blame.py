"""`dsh blame`, and what a shell command really runs."""

import pytest
from world import pack

from zcode_toolkit.base.files import lock
from zcode_toolkit.base.shell import destroys_data, stops_processes


def shell(command, result=None):
    return "bash", {"description": "Run", "command": command}, result


def crashed(world, *steps, reopened=False, name="session-a"):
    with world.script(name) as script:
        script.prompt("go")
        for step in steps:
            script.reply(*step)
        if reopened:
            script.out.recover()
    return name


def verdict(world, name):
    return world.ok("dsh", "blame", name)["sessions"][0]


@pytest.mark.parametrize("reopened", [False, True])
@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([[shell("pkill -f dsh")]], "AGENT-CAUSED"),
        ([[shell("sleep 9"), shell("taskkill /IM chrome.exe /F")]], "AGENT-CAUSED"),
        ([[shell("(sleep 1; killall node) &", ""), shell("make")]], "AGENT-CAUSED"),
        ([[("mcp__playwright__browser_close", {}, None)]], "AGENT-CAUSED"),
        ([[shell("grep kill notes.txt")]], "EXTERNAL"),
        ([[shell("kill 123", "")], [shell("ls", "a")], [shell("make")]], "EXTERNAL"),
    ],
)
def test_an_interruption_is_the_agents_only_with_a_command_that_explains_it(world, steps, expected, reopened):
    found = verdict(world, crashed(world, *steps, reopened=reopened))
    assert found["verdict"] == expected and all(type(call["seq"]) is int for call in found["stops"][0]["evidence"])


def test_a_kill_that_finished_just_before_the_stop_counts(world):
    with world.script("session-a") as script:
        script.prompt("go")
        script.reply(shell("systemctl restart dsh", "ok"))
        script.out.recover()
    assert "finished just before)  <- the likely cause" in world.run("dsh", "blame", "session-a").out


def test_no_interruption_a_running_session_and_an_import_are_no_accident(world):
    crashed(world, [shell("pkill node", "")], ["Done."], name="session-fine")
    with world.session("sess_own") as session:
        session.prompt("never answered")
    world.export("sess_own")
    with lock(world.log(crashed(world, [shell("pkill dsh")])).with_name("session.lock"), ""):
        assert [one["verdict"] for one in world.ok("dsh", "blame", world.root)["sessions"]] == ["NO-ACCIDENT"] * 3


def test_a_torn_tail_is_mentioned(world):
    path = world.log(crashed(world, [shell("make")]))
    path.write_bytes(path.read_bytes() + pack(b"{}\n")[:-7])
    assert "torn tail" in verdict(world, path)["remarks"][0]


@pytest.mark.parametrize(
    "command",
    [
        "kill -9 1",
        "sudo -u me pkill node",
        "bash <<'E'\npkill node\nE",
        'echo "$(pkill node)"',
        'cat <<"END-X"\nx\nEND-X\npkill node',
        "cd x && sudo pkill node",
        "ps ax | grep dsh | xargs -r kill",
        "echo $(killall x)",
        "bash -lc 'pkill a'",
        "Get-Process chrome | Stop-Process",
        'powershell -NoProfile -Command "Stop-Process -Name node"',
        "C:\\Windows\\System32\\taskkill.exe /F /IM a",
        "fuser -k 3000/tcp",
        "./restart-dsh.sh",
        "A=1 timeout 5 kill 2",
        "python -c 'import os; os.kill(1, 9)'",
        "osascript -e 'quit app \"Chrome\"'",
    ],
)
def test_commands_that_stop_processes(command):
    assert stops_processes(command)


@pytest.mark.parametrize(
    "command",
    [
        "grep kill a",
        'grep -rn "proc.kill(" src && python3 -m pytest',
        "grep -E kill\\|reboot log",
        "echo ${shutdown}",
        "kill --help",
        "echo 'a; pkill b'",
        "kill -0 5",
        "man kill",
        "cat skills.md",
        "git commit -m 'kill the bug'",
        "ls # kill it",
        "cat > a.sh <<EOF\npkill x\nEOF",
        "command -v pkill",
        "rg 'os.kill('",
    ],
)
def test_commands_that_only_mention_it(command):
    assert not stops_processes(command)


def test_commands_that_destroy_data():
    harmful = [
        "rm -rf build",
        "sudo -u postgres dropdb shop",
        'docker exec -it db psql -c "DROP TABLE orders"',
        "docker compose exec db dropdb x",
        "ssh prod 'rm -rf /srv/data'",
        "git push origin +main",
        "echo $((1<<4))\nrm -rf data",
        "git reset --hard HEAD~1",
        "git push --force",
        "psql -c 'DROP TABLE users'",
        "Remove-Item -Recurse x",
        "find . -name a -delete",
        "git clean -fdx",
    ]
    assert all(map(destroys_data, harmful))
    assert not any(
        map(destroys_data, ["git reset HEAD a", "grep 'rm -rf' a", "echo drop table", "git push", "npm run format"])
    )
