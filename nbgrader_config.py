"""Copy this file into an nbgrader course folder. See docs/nbgrader.md."""

from grader.stock_nbgrader import configure

configure(get_config())
