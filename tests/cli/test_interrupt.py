import signal
import subprocess
import sys

# Stands for a command that is writing a file, inside a library call of many minutes.
SCRIPT = """
import hashlib, signal, sys, types
from marginfold.cli import main
from marginfold.io.atomic import atomic_write

def run(args):
    with atomic_write("out.csv"):
        print("started", flush=True)
        hashlib.pbkdf2_hmac("sha256", b"a", b"b", 2_000_000_000)

sys.modules["marginfold.cli.demo"] = types.SimpleNamespace(run=run)
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits none.
sys.argv[1:] = ["demo"]
main.main()
"""


def test_ctrl_c_ends_a_long_library_call_and_leaves_no_file(tmp_path):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", SCRIPT], cwd=tmp_path, **pipes) as process:
        try:
            assert process.stdout.readline() == "started\n"
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=30)[1] == "marginfold: interrupted.\n"
        finally:
            process.kill()
    assert (process.returncode, list(tmp_path.iterdir())) == (130, [])
