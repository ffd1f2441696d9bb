"""Signals, full disks and protected files lose no earlier output."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from tallyml import TallyError
from tallyml.base import files, progress

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and permissions")

STUCK = """
import hashlib, signal
from tallyml.base.files import replacing, scratch_folder
from tallyml.cli.signals import stoppable
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell has background jobs ignore it.
with stoppable(), replacing("output") as file, scratch_folder():
    file.write(b"new")
    print("stuck", flush=True)
    hashlib.pbkdf2_hmac("sha256", b"", b"", 2**31 - 1)  # Minutes in compiled code, as in a kernel.
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, 9])
def test_a_signal_ends_a_command_that_is_in_compiled_code(number, tmp_path):
    (tmp_path / "output").write_bytes(b"old")
    env = os.environ | {"TMPDIR": str(tmp_path)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", STUCK], cwd=tmp_path, env=env, **pipes) as process:
        try:
            assert process.stdout.readline() == b"stuck\n"
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.1)
            process.send_signal(number)
            status = process.wait(30)
        finally:
            process.kill()
        assert (tmp_path / "output").read_bytes() == b"old"
        if number != signal.SIGKILL:
            assert (status, process.stderr.read(), os.listdir(tmp_path)) == (128 + number, b"", ["output"])


def test_ctrl_c_does_not_wait_for_work_that_was_set_aside():
    release, finished = threading.Event(), threading.Event()

    def work():
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        release.wait(30)
        finished.set()

    earlier = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        progress.aside(work)
    signal.signal(signal.SIGUSR1, earlier)
    assert not finished.is_set()
    release.set()
    assert finished.wait(30)


@pytest.mark.parametrize(
    ("folder_mode", "file_mode", "room", "message"),
    [
        (0o555, 0o666, 10**6, "its folder is read-only"),
        (0o777, 0o444, 10**6, "it is read-only"),
        (0o777, 0o666, 9, "large"),
    ],
)
def test_a_write_that_is_refused_keeps_the_old_file(folder_mode, file_mode, room, message):
    script = f"""
import os, resource, sys
from tallyml.base.files import replacing
resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))
if os.getuid() == 0:
    os.setuid(65534)
try:
    with replacing("output") as file:
        file.write(bytes(100))
except ValueError as error:
    print(error)
"""
    with tempfile.TemporaryDirectory() as folder:  # Others may not enter pytest's folders.
        (output := Path(folder, "output")).write_bytes(b"old")
        if os.getuid() == 0:
            os.chown(output, 65534, -1)
        output.chmod(file_mode)
        os.chmod(folder, folder_mode)
        said = subprocess.run([sys.executable, "-B", "-c", script], cwd=folder, capture_output=True, text=True).stdout
        assert said.startswith("Cannot write output: ")
        assert message in said
        assert (os.listdir(folder), output.read_bytes()) == (["output"], b"old")


@pytest.mark.parametrize(("free", "blamed"), [(0, "set TMPDIR"), (2**30, "Cannot write .*output")])
def test_the_disk_that_is_full_is_the_one_named(free, blamed, tmp_path, monkeypatch):
    monkeypatch.setattr(files.shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    with pytest.raises(TallyError, match=blamed), files.replacing(tmp_path / "output"), files.scratch_folder():
        raise OSError(28, "No space left on device")
