"""The commands of the README and the tutorials that need only this package."""

import pytest

from pages import transcripts


@pytest.mark.parametrize("transcript", transcripts("python"), ids=str)
def test_a_command_prints_what_the_page_shows(transcript):
    transcript.check()
