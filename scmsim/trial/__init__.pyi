from . import toolkit as toolkit
from .analysis.analyze import analyze as analyze
from .blinding import charts as charts
from .design import HIRCT as HIRCT
from .planning import power as power
from .ratings import find_classes as find_classes
from .records import Records as Records
