"""What `nbgrader_config.py` changes in stock nbgrader."""

from typing import Any

from nbformat import NotebookNode
from nbgrader.converters import Autograde
from nbgrader.preprocessors import SaveAutoGrades
from traitlets.config import Config

from grader.collect.statements import BLANK


class SavePending(SaveAutoGrades):
    """Leaves an exercise that has no verdict unscored and flagged, where nbgrader would give 0."""

    def _add_score(self, cell: NotebookNode, resources: Any) -> None:
        super()._add_score(cell, resources)
        outputs = cell.get("outputs", [])
        if any(output.get("metadata", {}).get("pending_points") for output in outputs):
            names = cell.metadata.nbgrader.grade_id, self.notebook_id, self.assignment_id
            grade = self.gradebook.find_grade(*names, self.student_id)
            grade.auto_score, grade.needs_manual_grade = None, True
            self.gradebook.db.commit()


def configure(config: Config) -> None:
    config.ClearSolutions.code_stub = {"python": BLANK}
    config.Execute.timeout = 1200  # a check has time limits of its own
    config.Autograde.autograde_preprocessors = [
        SavePending if step is SaveAutoGrades else step
        for step in Autograde.autograde_preprocessors.default()
    ]
