from moorage.simulate.report import columns


def test_columns_line_up_by_what_a_terminal_shows():
    table = columns(("POD", "NODE"), [("日本語", "a"), ("\t", ""), ("unseen and long", "c")], 2)
    assert table.plain.splitlines() == [
        "POD      NODE",
        "日本語   a",
        "\\t",
        "and 1 more; -o wide lists everything",
    ]
