from tests.convert.onnx import support_table


def test_the_support_table_is_current():
    current = support_table.PAGE.read_text(encoding="utf-8") == support_table.text()
    assert current, "run `python -m tests.convert.onnx.support_table`"
