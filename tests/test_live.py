"""The notebook calls, in a real kernel."""

import nbformat
from answers import solution
from render import execute

CELLS = {
    "setup": "import torch\nfrom grader import check, hint, roofline, run",
    "wild": solution("add").replace("out_ptr + offsets", "out_ptr + offsets * 2**24"),
    "wild check": "check(add)",
    "wild run": "run(add, torch.ones(9), torch.ones(9), torch.ones(9))",
    "hints": "hint(add); hint('add')",
    "right": solution("add"),
    "later": "add_kernel = None",
    "right check": "check(add).status",
    "run": "out = torch.zeros(2, 3)\nrun(add, torch.ones(3), torch.ones(3), out[1])\nout.tolist()",
    "roofline": "roofline('add', save='roof.png')",
    "mistyped": "try:\n    roofline(add, 'huge')\nexcept ValueError as error:\n    print(error)",
}


def test_a_learners_loop(tmp_path):
    path = tmp_path / "live.ipynb"
    cells = [nbformat.v4.new_code_cell(source) for source in CELLS.values()]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), path)
    shown = {
        name: [output.get("text") or output["data"]["text/plain"] for output in cell.outputs]
        for name, cell in zip(CELLS, execute(path, tmp_path).cells, strict=True)
    }
    for card in (shown["wild check"][0], shown["wild run"][0]):
        assert "out of bounds" in card and "In [2], line" in card and "offsets * 2**24" in card
    assert shown["wild check"][1] == "0"
    assert "2. " not in shown["hints"][0] and "2. " in shown["hints"][1]
    assert shown["right check"][1] == "'passed'"
    assert shown["run"][1] == "[[0.0, 0.0, 0.0], [2.0, 2.0, 2.0]]"
    assert (tmp_path / "roof.png").read_bytes().startswith(b"\x89PNG")
    assert '"status":"passed"' in (tmp_path / ".ladder" / "add.json").read_text()
    assert "'large', 'small'" in shown["mistyped"][0]
