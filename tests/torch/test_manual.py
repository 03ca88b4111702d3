"""The tutorials' commands that need PyTorch."""

import pytest

from pages import transcripts


@pytest.mark.parametrize("transcript", transcripts("torch"), ids=str)
def test_a_command_prints_what_the_page_shows(transcript, device, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("SYMMEM_TIMEOUT", "120")
    transcript.check(device)
