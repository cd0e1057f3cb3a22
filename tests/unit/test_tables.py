"""Which cells of a table are read, and which give its keys."""

import pytest

from ujin.extract import extract_table_sets, extract_tables

HEAD = "<tr><th>Fruit<th>Crates"
BODY = "<tr><td>Pear<td>12<tr><td>Plum<td>7"
RECORDS = [{"Fruit": "Pear", "Crates": "12"}, {"Fruit": "Plum", "Crates": "7"}]


def rows(markup):
    return extract_tables(f"<table>{markup}</table>")


@pytest.mark.parametrize("hiding", ["hidden", "style='DISPLAY: none'", "class='id d-none'"])
def test_a_hidden_cell_takes_no_column(hiding):
    body = BODY.replace("<tr>", f"<tr><td {hiding} rowspan=2>9")
    assert rows(HEAD + body) == rows(f"<tr><th {hiding}>Id<th>Fruit<th>Crates{body}") == RECORDS


def test_what_is_hidden_in_other_ways():
    assert rows(f"{HEAD}<tr><td style='visibility:hidden'>x<td class='hidden md:table-cell'>1") == [
        {"Fruit": "", "Crates": "1"}
    ]
    assert rows(f"<thead hidden>{HEAD}</thead><tbody hidden>{BODY}</tbody><tbody>{BODY}") == RECORDS


@pytest.mark.parametrize(
    "head",
    [
        "<thead><tr><td>Fruit<td>Crates</thead>",
        "<tr><td><b>Fruit</b><td><p><strong>Crates</strong></p>",
        "<tr style='font-weight: 700'><td>Fruit<td>Crates",
        "<tr class=header-row><td>Fruit<td>Crates",
        "<tr><td scope=col>Fruit<td role=columnheader>Crates",
        "<tr><th>Fruit<td>Crates",
        "<tr><td>Fruit<td>Crates",
        f"<tr><th colspan=2>Stock{HEAD}",
        f"<thead>{HEAD}<tr><td><select><option>All</select><td></thead>",
        HEAD * 2,
    ],
)
def test_heads_of_every_kind(head):
    assert rows(head + BODY) == RECORDS


@pytest.mark.parametrize(
    "first", ["<td>Fig<td>3", "<td>Fig<td>n/a", "<td><b>Fig</b><td>3", "<td>Fig<td>"]
)
def test_a_first_row_of_data_is_no_head(first):
    assert [row["col0"] for row in rows(f"<tr>{first}{BODY}")] == ["Fig", "Pear", "Plum"]


def test_headings_of_rows_are_no_head():
    found = rows("<tr><th>Red<td>1<td>2<tr><th>Blue<td>3<td>4")
    assert [list(row.values()) for row in found] == [["Red", "1", "2"], ["Blue", "3", "4"]]


@pytest.mark.parametrize("section", ["<thead>{}</thead>", "{}"])
def test_the_rows_of_a_head_are_joined(section):
    head = "<tr><th rowspan=2>Fruit<th colspan=2>Price<tr><th>Net<th>Gross"
    assert rows(section.format(head) + "<tr><th>Pear<td>1<td>2") == [
        {"Fruit": "Pear", "Price Net": "1", "Price Gross": "2"}
    ]


@pytest.mark.parametrize(
    "markup",
    [
        "<tr><th>Colour<td>red<tr><th>Weight<td>2 kg",
        "<tr><td>Colour:<td>red<tr><td>Weight :<td>2 kg",
        "<tr><td><b>Colour</b>:<td>red<tr><td><strong>Weight</strong><td>2 kg",
        "<tr><th>Colour<td>red<th>Weight<td>2 kg",
        "<tr><th colspan=2>Kettle<tr><th>Colour<td>red<tr><th colspan=2>Size<tr><th>Weight<td>2 kg",
    ],
)
def test_a_table_of_labels_and_values_is_one_record(markup):
    assert rows(markup) == [{"Colour": "red", "Weight": "2 kg"}]


def test_a_title_is_the_caption_and_a_note_is_kept():
    markup = "<table><tr><th colspan=2>Kettle<tr><th>Colour<td>red<tr><td colspan=2>Sold out"
    [table] = extract_table_sets(markup)
    assert (table["caption"], table["rows"]) == ("Kettle", [{"Colour": "red", "col1": "Sold out"}])
