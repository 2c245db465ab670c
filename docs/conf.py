"""Sphinx's settings. The sidebar is made from index.md, and the reference from interface.md."""

import re
from importlib.metadata import version as installed_version
from pathlib import Path

project, version = "scmsim", installed_version("scmsim")
extensions = ["myst_parser", "sphinx.ext.autodoc"]
html_theme, html_title = "furo", f"scmsim {version}"
html_show_copyright = smartquotes = False
html_static_path, html_css_files = ["style"], ["manual.css"]
myst_heading_anchors = 3
default_role = "literal"
autodoc_typehints = "none"
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False
autodoc_default_options = {"exclude-members": "set_fit_request, set_score_request"}

HERE = Path(__file__).parent
# Users get these from a call, and never import them.
RESULTS = """
study.results.Results study.sweep_results.SweepResults study.estimating.results.EstimatorResults
study.trace.Trace learning.formula.Formula learning.bounds.Bounds inference.regimes.regime.Regime
trial.analysis.analyze.Analysis auditing.audit.Audit offpolicy.evaluate_policy.PolicyValues
offpolicy.replay_log.LogReplay
""".split()  # noqa: SIM905


def reference_pages():
    """Each page's title, and the full names on it."""
    pages = {}
    table = (HERE / "interface.md").read_text("utf-8")
    for modules, names in re.findall(r"^\| (`scmsim.*) \| (.*) \|$", table, re.MULTILINE):
        for module in re.findall(r"`(.+?)`", modules):
            page = pages.setdefault(".".join(module.split(".")[:2]), [])
            page += [(module, name) for name in re.findall(r"`(\w+)`", names)]
    return pages | {"Results": [f"scmsim.{name}".rsplit(".", 1) for name in RESULTS]}


def write_reference(app):
    (HERE / "reference").mkdir(exist_ok=True)
    for title, names in reference_pages().items():
        parts = [f"{title}\n{'=' * len(title)}\n"]
        for module, name in names:
            value = getattr(__import__(module, fromlist=[name]), name)
            kind = "class" if isinstance(value, type) else "function" if callable(value) else "data"
            parts.append(
                f".. auto{kind}:: {module}.{name}\n" + "   :members:\n" * (kind == "class")
            )
        (HERE / "reference" / f"{title}.rst").write_text("\n".join(parts), "utf-8")


def add_sidebar(app, page, source):
    """So index.md holds no directive, and reads well in the repository too."""
    for section in source[0].split("\n## ")[1:] if page == "index" else ():
        caption = section.partition("\n")[0]
        pages = re.findall(r"^- (?:Tutorial: )?\[.+?\]\((.+?)\.md\)", section, re.MULTILINE)
        if caption == "Reference":
            pages += [f"reference/{title}" for title in reference_pages()]
        source[0] += "\n".join(
            ["\n```{toctree}", f":caption: {caption}", ":hidden:", *pages, "```\n"]
        )


def setup(app):
    app.connect("builder-inited", write_reference)
    app.connect("source-read", add_sidebar)
