from . import toolkit as toolkit
from .design import HIRCT as HIRCT
