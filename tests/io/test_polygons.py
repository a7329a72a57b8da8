import numpy as np
import pytest
from matplotlib.path import Path as Outline

from lumipiv import LumipivError
from lumipiv.io import polygons

TRIANGLE = [[10.5, 20], [90, 20], [50, 70]]


def load(tmp_path, text, name="body.csv"):
    (tmp_path / name).write_bytes(text.encode())
    return [corners.tolist() for corners in polygons.from_file(tmp_path / name)]


@pytest.mark.parametrize(
    "text",
    [
        "column,row\n10.5,20\n90,20\n50,70\n",
        "\ufeffColumn;Row\r\n10,5;20\r\n90;20\r\n;\r\n50;70",
        "The body, by column and row\n\nROW (px)\tCOLUMN (px)\n20\t10.5\n20\t90\n70\t50\n\n",
        "# column row\n 10.5   20\n90\t20\n# the tip\n50 70\n",
        '"polygon","column","row",\n"body","10,5","20",\n,90,20,\nBody , 50 , 70,\n',
        "id,column,row\n-,px,px\n1,10.5,20\n2,90,20\n3,50,70\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    assert load(tmp_path, text) == [TRIANGLE]


def test_several_polygons_in_a_table_or_in_json(tmp_path):
    table = "polygon,column,row\n" + "".join(f"{name},{x},{y}\n" for name in "ab" for x, y in TRIANGLE)
    one = '{"Column": [10.5, 90, 50], "row": [20, 20, 70]}'
    assert load(tmp_path, table) == load(tmp_path, f"[{one}, {one}]", "b.JSON") == [TRIANGLE] * 2


@pytest.mark.parametrize(
    ("text", "name", "cause"),
    [
        ("x,y\n1,2\n3,4\n5,0\n", "b.csv", "headings column and row"),
        ("column,row\n10,5,20\n", "b.csv", "line 2 has more values"),
        ("column,row\n1,2\n3,\n", "b.csv", "line 3: '' is not a number"),
        ("column;row\n1,024;2\n", "b.csv", "line 2: 1,024 is ambiguous"),
        ("column;row\n1.024;2,5\n", "b.csv", "1.024 is ambiguous"),
        ("column,row\n1,2\n3,4\n", "b.csv", "at least 3 corners"),
        ("column,row\n" + "1,2\n3,4\n5,0\n\n" * 2, "b.csv", "empty lines"),
        ("[[1, 2], [3, 4], [5, 0]]", "b.json", "names its axes"),
        ('{"column": [1, 2, 3], "row": [1, 2]}', "b.json", "as many numbers"),
        ('{"column": [1, 2, NaN], "row": [1, 2, 0]}', "b.json", "finite"),
        ("column,row\n#DIV/0!,2\n1,2\n3,4\n5,0\n", "b.csv", "line 2: '#DIV/0!' is not a number"),
        ("name,column,row\nwal,1,2\nwall,3,4\nwall,5,0\n", "b.csv", "named 'wal' has 1 of the 3"),
        ("{", "b.json", "not valid JSON"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_refused(tmp_path, text, name, cause):
    with pytest.raises(LumipivError, match=cause):
        load(tmp_path, text, name)


def test_a_rectangle_covers_its_edges():
    meant = np.zeros((40, 50), bool)
    meant[5:21, :11] = True
    np.testing.assert_array_equal(polygons.fill([np.array([[0, 5], [10, 5], [10, 20], [0, 20.0]])], (40, 50)), meant)


@pytest.mark.parametrize("seed", range(5))
def test_filling_agrees_with_matplotlib_even_beyond_the_image(seed):
    rng = np.random.default_rng(seed)
    corners = 25 + rng.uniform(5, 45, (9, 1)) * np.stack([f(np.linspace(0, 5.6, 9)) for f in (np.cos, np.sin)], 1)
    centres = np.indices((40, 50))[::-1].reshape(2, -1).T
    np.testing.assert_array_equal(polygons.fill([corners], (40, 50)).ravel(), Outline(corners).contains_points(centres))
