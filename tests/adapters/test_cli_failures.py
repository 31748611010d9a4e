"""Every failure is one line and a non-zero exit, and spares the output file."""

import asyncio
import os
import resource
import signal
import subprocess
import sys

import pytest

from .command_line import assert_fails_in_one_line, dataloader, finish, start

SECRET = "s3cret"


@pytest.fixture
def earlier_export(tmp_path):
    """A file to pass to -o, which must be found untouched and alone afterwards."""
    path = tmp_path / "export.csv"
    path.write_text("earlier")
    yield path
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "earlier"


@pytest.mark.parametrize("command", ["scalars", "demo"])
async def test_a_server_that_is_down(unserved_url, command):
    result = await dataloader(command, f"{unserved_url}/?token={SECRET}")
    assert_fails_in_one_line(result, f"cannot connect to {unserved_url}: Connection refused")


async def test_a_silent_server(silent_url):
    result = await dataloader("scalars", silent_url, "--timeout=0.1")
    assert_fails_in_one_line(result, "silent for 0.1 s, 3 times")


async def test_a_wrong_prefix(configured_tensorboard):
    result = await dataloader("scalars", configured_tensorboard.removesuffix("team/tb/"))
    assert_fails_in_one_line(result, "path prefix")


@pytest.mark.parametrize(
    ("status", "response", "cause"),
    [
        (200, {"text": "<html>Log in</html>"}, "login page"),
        (200, {"text": '{"images-only": {}}'}, "has no scalars"),
        (200, {"text": "{}", "only": "POST"}, "has no data for them"),
        (500, {"only": "POST"}, "500 Internal Server Error"),
    ],
)
async def test_a_wrong_answer(proxy, earlier_export, status, response, cause):
    proxy.answer(status, **response)
    assert_fails_in_one_line(await dataloader("scalars", proxy.url, "-o", earlier_export), cause)


async def test_patterns_that_match_nothing(tensorboard, earlier_export):
    result = await dataloader(
        "scalars", tensorboard, "--run=special", "--tag=wide", "-o", earlier_export
    )
    assert_fails_in_one_line(result, "'wide'; choose among extreme, long")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--run", "a(\n"], r"--run: 'a(\n' is not a valid regular expression"),
        (["--tag", "*loss"], "write .* and not *"),
        (["--header", f"token {SECRET}"], "'Name: value'"),
        (["--header", "Authorization:token", SECRET], "put quotes around"),
        (["--header", f"X-Key: {SECRET}\nHost: x"], "line break"),
        ([f"--token={SECRET}"], "unknown option --token"),
        (["--format", "xml"], "invalid choice: 'xml'"),
        (["--timeout", "nan"], "seconds above zero"),
    ],
)
async def test_a_mistyped_option(unserved_url, arguments, cause):
    result = await dataloader("scalars", unserved_url, *arguments)
    assert_fails_in_one_line(result, cause, status=2)
    assert SECRET not in result.err


@pytest.mark.parametrize("command", ["scalars", "demo"])
async def test_a_log_folder_is_not_taken_for_a_host(unserved_url, tmp_path, command):
    # Named as a closed loopback port, so that even a regression looks up no other host.
    folder = f"{unserved_url.removeprefix('http://')}/first"
    (tmp_path / folder).mkdir(parents=True)
    result = await dataloader(command, folder, cwd=tmp_path)
    assert_fails_in_one_line(result, "tensorboard --logdir", status=2)
    result = await dataloader(command, f"http://{folder}", cwd=tmp_path)
    assert_fails_in_one_line(result, "Connection refused")


async def test_a_url_without_a_command(unserved_url):
    result = await dataloader(f"{unserved_url}/?token={SECRET}")
    assert_fails_in_one_line(result, "scalars", status=2)
    assert SECRET not in result.err


async def test_a_bad_multiplex_variable(unserved_url):
    result = await dataloader("scalars", unserved_url, env={"DATALOADER_MULTIPLEX": "maybe"})
    assert_fails_in_one_line(result, "DATALOADER_MULTIPLEX", status=2)


@pytest.mark.parametrize(
    ("name", "cause"), [("absent/out.csv", "does not exist"), (".", "not a folder")]
)
async def test_a_bad_output_is_refused_before_fetching(proxy, tmp_path, name, cause):
    assert_fails_in_one_line(await dataloader("scalars", proxy.url, "-o", tmp_path / name), cause)
    assert proxy.seen == []


@pytest.mark.parametrize("name", ["x.parquet", "x.XLSX", "x.csv.gz"])
async def test_a_data_format_that_is_not_written_is_refused(proxy, tmp_path, name):
    result = await dataloader("scalars", proxy.url, "-o", tmp_path / name)
    assert_fails_in_one_line(result, "name a .csv, .tsv, .json or .jsonl file", status=2)
    assert (proxy.seen, list(tmp_path.iterdir())) == ([], [])


async def test_a_write_that_fails_half_way(tensorboard, earlier_export):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    result = await dataloader(
        *("scalars", tensorboard, "-o", earlier_export),
        preexec_fn=limit_file_size,
        env={"PYTHONDONTWRITEBYTECODE": "1"},
    )
    assert_fails_in_one_line(result, "File too large")


async def test_ctrl_c_is_quiet(proxy, earlier_export):
    loading = asyncio.Event()

    async def hang_on_posts(request):
        if request.method == "POST":
            loading.set()
            await asyncio.Event().wait()

    def accept_interrupts():
        # A test run started in the background passes on an ignored SIGINT.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    proxy.intercept = hang_on_posts
    process = await start("scalars", proxy.url, "-o", earlier_export, preexec_fn=accept_interrupts)
    await loading.wait()
    process.send_signal(signal.SIGINT)
    assert await finish(process) == (130, "", "")


@pytest.mark.parametrize("flag", ["--format=table", "--format=csv", "--tag=extreme", "--help"])
async def test_a_closed_pipe_is_quiet(tensorboard, flag):
    reading_end, writing_end = os.pipe()
    os.close(reading_end)
    result = await dataloader("scalars", tensorboard, flag, stdout=writing_end)
    os.close(writing_end)
    assert result == (141, "", "")


async def test_a_closed_standard_output(tensorboard):
    result = await dataloader("scalars", tensorboard, "--tag=long", preexec_fn=lambda: os.close(1))
    assert_fails_in_one_line(result, "standard output: it is closed")


def test_a_typo_waits_for_no_heavy_import():
    script = (
        "import sys; from dataloader_adapters.cli import main;"
        "print(main(['scalers']), {'aiohttp', 'rich', 'asyncio'} & set(sys.modules))"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "2 set()\n"
