import errno
import os
import sys
from pathlib import Path

import pytest

from hdselect.cli import console


def make_print_fail_once(monkeypatch, error_number):
    def raise_error(*_, **__):
        monkeypatch.delattr(console, "print")
        raise OSError(error_number, os.strerror(error_number))

    monkeypatch.setattr(console, "print", raise_error, raising=False)


@pytest.mark.parametrize("error_number", [errno.EPIPE, errno.EINVAL], ids=["posix", "windows"])
def test_console_closed_pipe_discards_later_output(error_number, monkeypatch):
    with Path("stdout").open("w") as stream, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stream)
        console.print_message("before")
        make_print_fail_once(patch, error_number)
        console.print_message("failing")
        console.print_message("after")
    assert Path("stdout").read_text() == "before\n"


def test_console_full_disk_raises(monkeypatch):
    make_print_fail_once(monkeypatch, errno.ENOSPC)
    with pytest.raises(OSError, match="No space left"):
        console.print_message("text")
