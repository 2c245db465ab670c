"""Run the code blocks of a page of the manual."""

import doctest
import linecache
import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parent.parent
FLAGS = doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS


def run_page(page, command):
    """A page is one program. A block whose first line is `# NAME.py` is saved under that name.

    Returns the number of blocks.
    """
    scope, text = {"__name__": "__main__"}, page.read_text()
    for index, (language, block) in enumerate(re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL)):
        name = f"{page.name}, block {index}"
        if file := re.match(r"# (\w+\.\w+)\n", block):
            Path(file[1]).write_text(block if language == "python" else block[file.end() :])
        elif language == "python":
            linecache.cache[name] = (len(block), None, block.splitlines(True), name)
            exec(compile(block, name, "exec"), scope)
        elif language == "pycon":
            test = doctest.DocTestParser().get_doctest(block, scope, name, name, 0)
            assert not doctest.DocTestRunner(optionflags=FLAGS).run(test, clear_globs=False).failed
            scope = test.globs
        elif language == "console":
            for line, shown in re.findall(r"^\$ scmsim (.*)\n((?:[^$].*\n)*)", block, re.MULTILINE):
                status, printed, errors = command(*shlex.split(line))
                assert status == 0, errors
                assert not shown or doctest.OutputChecker().check_output(shown, printed, FLAGS), (
                    printed
                )
    return text.count("```") // 2


def programs_in(text):
    """Its code blocks alone, without what they print."""
    blocks = []
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "pycon":
            lines = re.findall(r"^(?:>>>|\.\.\.) (.*\n)", block, re.MULTILINE)
            language, block = "python", "".join(lines)
        elif language == "console":
            block = "".join(re.findall(r"^\$ .*\n", block, re.MULTILINE))
        if language != "sh":
            blocks.append(f"```{language}\n{block}```\n")
    return "".join(blocks)
