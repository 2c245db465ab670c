import time

from scmsim.compiler.copies import Copier


def test_a_copy_may_call_c_code_that_imports():
    assert Copier(lambda: time.strptime("2010", "%Y").tm_year)()() == 2010
