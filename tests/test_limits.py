import pytest
from limits import CASES

from scmsim import ScmsimError


@pytest.mark.parametrize("limit", CASES)
def test_past_a_limit_comes_a_refusal_that_names_it(limit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    call, words = CASES[limit]
    with pytest.raises(ScmsimError, match=words):
        call()
