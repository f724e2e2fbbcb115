import json
import random
import unicodedata

import pandas as pd
import pytest

from skvision.datasets import load_image_table
from tests.datasets.files import pairs, relative, touch

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def table(tmp_path):
    touch(tmp_path, "img/007.png", "img/b, é.JPG")

    def load(text, written="utf-8", **options):
        (tmp_path / "t.csv").write_bytes(text.encode(written))
        return load_image_table(tmp_path / "t.csv", **options)

    return load


CLEAN = 'file,label\nimg/007.png,NA\n"img/b, é.JPG",café\n'


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((CLEAN, encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
        *((CLEAN.replace("\n", end), "utf-8") for end in ("\r\n", "\r", "\n\n,\n", ",,\n")),
        (CLEAN.replace("/", "\\"), "utf-8"),
        (CLEAN.partition("\n")[2], "utf-8"),
        (unicodedata.normalize("NFD", CLEAN), "utf-8"),
        ("Pets, 2024\n\n" + CLEAN, "utf-8"),
        ("sep=;\nMy photos, sorted;;\nDatei;Art\nimg/007.png;NA\nimg/b, é.JPG;café", "cp1252"),
        ("id\tbreed\n007\tNA\nb, é\tcafé", "utf-16"),
        (',Label ,size, File Name\n0, NA ,4, ./img/007.png\n1,café,4,"B, é.jpg"', "utf-8"),
    ],
)
def test_tables_as_people_save_them(table, tmp_path, text, encoding):
    data = table(text, encoding)
    assert relative(data.data, tmp_path) == ["img/007.png", "img/b, é.JPG"]
    assert (data.target.tolist(), data.groups) == (["NA", "café"], None)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("label", ["é", "Größe", "niño", "œuf €", "ÅÄÖ", "à côté", "£5 ±1 °C"])
def test_accents_survive(table, label, encoding):
    assert table(f"file,label\n007,{label}", encoding).target[0] == label


def test_columns_groups_and_other_encodings(table, notes):
    assert table("file,label,group\n007,a,p1").groups.tolist() == ["p1"]
    data = table(
        "id,age,вид,who\n007,3,кот,p",
        "cp1251",
        encoding="cp1251",
        label_column="вид",
        group_column=3,
    )
    assert (data.target[0], data.groups[0]) == ("кот", "p")
    rows = 'file,label\nnone.png,a\n007,b\n007,B\n"b, é",'
    assert table(rows, on_error="skip").target.tolist() == ["b"]
    assert "Left out 3" in notes()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,age,sex\n007,3,f", "label_column="),
        ("file,label\n007,a\n007.png,b", "line 3.*another label.*line 2"),
        ("file,label\n008,a\n007,b", "line 2: there is no image '008'"),
        ("007,b\nfile,label\n008,a", "line 1.*above the header"),
        ("file,label\n007,a\nimg/007.png,", "line 3.*empty"),
        ("file,label\n007,a,b", "line 2: more cells"),
        ('file,label\n007,"a\n008,b', "spans lines"),
        ("file,label\nx,a", "names no image"),
        ("007.png", "column of file names"),
        ("", "column of file names"),
        ("PK\3\4\0\0", "not text"),
    ],
)
def test_ambiguous_tables_get_a_message(table, text, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        table(text)


@pytest.fixture
def read(tmp_path):
    """Make the files, write the rows, and return each file's label."""

    def load(files, *rows, name="t.csv", **options):
        touch(tmp_path, *files.split("|"))
        (tmp_path / name).write_text("\n".join(rows) + "\n", "utf-8")
        return pairs(load_image_table(tmp_path / name, **options), tmp_path)

    return load


@pytest.mark.parametrize("label", ["β", "€", "10×", "貓", "Ã©"])  # noqa: RUF001
def test_valid_utf8_is_utf8(table, label):
    assert table(f"file,label\n007,{label}").target[0] == label


def test_an_assumed_code_page_is_announced(table, notes):
    table("file,label\n007,кошка", "cp1251")
    assert "encoding=" in notes()
    assert table("file,label,Größe\n007,a,1", "cp1252").target[0] == "a"
    with pytest.raises(ValueError, match="encoding="):
        table("file,label\n007,ねこ、", "cp932")
    with pytest.raises(ValueError, match="not text in utf-8") as error:
        table("file,label\n007,é", "cp1252", encoding="utf-8")
    assert "--encoding" not in str(error.value)


@pytest.mark.parametrize(
    "text",
    [
        "id,filename,label|1,2.jpg,a|2,1.jpg,b",
        "image_id,file,label|1,2.jpg,a|2,1.jpg,b",
        "id,image,label|1,2,a|2,1,b",
        "id,scan,label|7,2.jpg,a|8,1.jpg,b",
        "Nr;Bildnr;Klasse;Größe|1;2;a;1,5|2;1;b;2,5",
        "N°;Nom du fichier;Catégorie;Taille|1;2.jpg;a;1,5|2;1.jpg;b;2,5",
        ",file,kind|1,2.jpg,a|2,1.jpg,b",
        "Unnamed: 0,id,kind|1,2,a|2,1,b",
        ",kind|2.jpg,a|1.jpg,b",
        "0,1|2.jpg,a|1.jpg,b",
        '"","id","kind"|"1",2,"a"|"2",1,"b"',
        '"file" "kind"|"1" "2.jpg" "a"|"2" "1.jpg" "b"',
        "Batch,1|Made by,me|image,label|2,a|1,b",
        "Batch,1|scan,kind|2.jpg,a|1.jpg,b",
        "file,label|2.jpg,a|file,label|1.jpg,b",
        "name,path,label|2.jpg,./2.jpg,a|1.jpg,./1.jpg,b",
        "image_id,mask,label|2,1.jpg,a|1,2.jpg,b",
        "id,label|2.0,a|1.0,b",
        "a,2.jpg|b,1.jpg",
        "2.jpg a|1.jpg   b",
        "# made on Monday|2.jpg a|1.jpg b",
        "file label|2 a|1 b",
        "filename, b, a|2.jpg, 0, 1|1.jpg, 1, 0",
        "file,a,b|2.jpg,x,|1.jpg,,x",
        "file,a,b,patient_id|2.jpg,1e+00,0e+00,7|1.jpg,0e+00,1e+00,8",
        "id,a,b,target|2,1.0,0.0,0.0|1,0.0,1.0,0.0",
        "image,choice,annotator|/data/local-files/?d=x/2.jpg,a,1|/data/local-files/?d=x/1.jpg,b,1",
        "url,label|https://example.org/x/2.jpg?size=9,a|https://example.org/x/%31.jpg,b",
    ],
)
def test_the_right_columns_are_found(read, text):
    assert read("1.jpg|2.jpg", *text.split("|")) == {"2.jpg": "a", "1.jpg": "b"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,filename,label|1,2.jpeg,a|2,1.jpg,b", "line 2: .*'2.jpeg'.*nearest is '2.jpg'"),
        ("id,image,label|1,IMG_7,a|2,IMG_8,b", "no image 'IMG_7'"),
        ("id,scan,label|1,2,a|2,1,b", "file_column="),
        ("left,right,label|1.jpg,2.jpg,a|2.jpg,3.jpg,b", "file_column="),
        ("x0,a|1,b|2,b", "line 1: there is no image 'x0'"),
        ("gone,b|1,a|2,b", "line 1: there is no image 'gone'"),
        ("gone.jpg,|1.jpg,a", "line 1: the label is empty"),
        ("file,label,note|1.jpg,,x|2.jpg,,y", "label is empty"),
        ("file,a,b|1.jpg,1,0|2.jpg,?,1|3.jpg,0,1", "line 3: 'a' must be 0 or 1"),
        ("file,a,b,note|1.jpg,1,0,old|2.jpg,0,1,new", "note, or .*'a,b,...'"),
        ("id,scan,label|2,1,a|1,2,b", "file_column="),
        ("image_id,scan,label|2,1.jpg,a|1,2.jpg,b", "file_column="),
        ("file,a,b|1.jpg,0,0|2.jpg,0,1", "line 2 has no label.*--target labels.*--skip-bad"),
        ("file,label|1.jpg,a|2.jpg,#N/A", "line 3: the label is empty or missing"),
        ("file;label|1.jpg;a|2.jpg;#WERT!", "line 3: the label is empty or missing"),
        ('"file","label"|"1.jpg","NA"|"2.jpg",NA', "line 3: the label is empty or missing"),
        ("file,label|1.jpg,0|2.jpg,NA|3.jpg,1", "line 3: the label is empty or missing"),
        ("file,label,group|1.jpg,a,|2.jpg,b,p", "line 2: the group is empty"),
        ("1.jpg 3 1|2.jpg 4 2", "label_column="),
        ("1.jpg a|2.jpg", "line 2: the label is empty"),
    ],
)
def test_a_doubt_is_a_question_and_a_gap_an_error(read, text, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        read("1.jpg|2.jpg", *text.split("|"))


@pytest.mark.parametrize(
    ("files", "cells"),
    [
        ("p/cat/1.jpg|p/dog/1.jpg", "/content/data/cat/1.jpg|/content/data/dog/1.jpg"),
        ("p/cat/1.jpg|p/dog/1.jpg", "C:\\data\\Cat\\1.JPG|/home/me/dog/1.jpg"),
        ("p/cat/1.jpg|p/dog/1.jpg", "../input/cat/1.jpg|../input/dog/1.jpg"),
        ("p/cat/1.jpg|p/dog/1.jpg", "old/cat/1|old/dog/1"),
        ("p/1.jpg|p/2.jpg", "/old/cat/1.jpg|/old/dog/2.jpg"),
        ("a/1.jpg|b/2.jpg", "1.jpg|2.jpg"),
        ("001.jpg|120.jpg", "1|120"),
        ("7.jpg|007.jpg", "7|007"),
        ("cat.0.jpg|cat.1.jpg", "cat.0|cat.1"),
    ],
)
def test_names_find_their_files(read, files, cells):
    rows = [f"{cell},{label}" for cell, label in zip(cells.split("|"), "ab", strict=True)]
    assert read(files, "file,label", *rows) == dict(zip(files.split("|"), "ab", strict=True))


@pytest.mark.parametrize(
    ("files", "found", "missing"),
    [
        ("cat/1.jpg|dog/2.jpg", "cat/1.jpg", "cat/2.jpg"),
        ("cat/1.jpg|2.jpg", "cat/1.jpg", "cat/2.jpg"),
        ("cat/1.jpg|2.jpg", "cat/1.jpg", "fox/2.jpg"),
        ("cat/1.jpg|backup/cat/2.jpg", "cat/1.jpg", "cat/2.jpg"),
        ("cat/1.jpg|dog/2.jpg", "/old/cat/1.jpg", "/old/cat/2.jpg"),
        ("cat/1.jpg|dog/2.jpg", "/old/cat/1.jpg", "/old/fox/2.jpg"),
        ("train/cat/1.jpg|train/cat/2.jpg", "/a/train/cat/1.jpg", "/b/test/cat/2.jpg"),
        ("1.jpg|small/1.jpg|small/2.jpg", "1.jpg", "2.jpg"),
        ("1.jpg|2.jpg", "1.jpg", "fox/2.jpg"),
        ("12.jpg|007.jpg", "12", "7"),
        ("001.jpg|002.jpg", "001.jpg", "2.jpg"),
    ],
)
def test_no_other_file_stands_in_for_a_missing_one(read, notes, files, found, missing):
    rows = files, "file,label", f"{found},a", f"{missing},b"
    with pytest.raises(FileNotFoundError, match="line 3.*nearest"):
        read(*rows)
    assert read(*rows, on_error="skip") == {files.partition("|")[0]: "a"}
    assert "line 3 (missing)" in notes()


def test_a_name_that_fits_two_files_asks_for_what_tells_them_apart(read, tmp_path):
    rows = "a/001.bmp|a/001.png|b/001.bmp", "image ID,class label", "1,2"
    with pytest.raises(ValueError, match="--images.*--extension"):
        read(*rows)
    with pytest.raises(ValueError, match=r"fits 001.bmp, 001.png. Choose with extension= \S+$"):
        read(*rows, image_folder=tmp_path / "a")
    assert read(*rows, image_folder=tmp_path / "a", extension="bmp") == {"a/001.bmp": "2"}


def test_no_flag_is_advised_twice(read, tmp_path):
    with pytest.raises(FileNotFoundError, match="'x.jpg'.*nearest is '1.jpg'") as error:
        read("1.jpg", "file,label", "x.jpg,a", image_folder=tmp_path, on_error="skip")
    assert "--images" not in str(error.value) and "--skip-bad" not in str(error.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("one,rare 1,a 2,b 3,a", "as the header"),
        ("file,label 1.jpg,a 2.jpg,b 3.jpg,a 3.jpg,a", "line 5 (repeated)"),
    ],
)
def test_what_is_passed_over_gets_a_note(read, notes, text, message):
    assert len(read("1.jpg|2.jpg|3.jpg", *text.split(" "))) == 3
    assert message in notes()


def labelled(read, labels, **options):
    rows = [f"{i}.jpg\t{label}" for i, label in enumerate(labels)]
    files = "|".join(f"{i}.jpg" for i in range(len(labels)))
    return list(read(files, "file\tlabel", *rows, **options).values())


@pytest.mark.parametrize("cell", ["NA", "N/A", "n/a", "?", "nan", "null", "-", "#NERA"])
def test_a_mark_for_no_label_is_no_class(read, cell):
    with pytest.raises(ValueError, match="line 4: the label is empty or missing.*--skip-bad"):
        labelled(read, ["rust", "scab", cell])
    assert labelled(read, ["rust", "scab", cell], on_error="skip") == ["rust", "scab"]


@pytest.mark.parametrize(
    "labels",
    [
        ["None", "crack", "dent"],
        ["-", "+", "++"],
        ["NA", "EU", "AS"],
        ["3+4", "4+3", "3+3"],
        ["rust", "scab", "rust_scab"],
        ["Aves;Corvus", "Aves;Pica", "T-shirt/top"],
        ["#FFF", "#F00", "#A"],
        ["a", "b", "#1"],
    ],
)
def test_classes_that_only_look_faulty(read, labels):
    assert labelled(read, labels) == labels


@pytest.mark.parametrize(
    "box",
    ["xmin,ymin,xmax,ymax", "bbox_x,bbox_y,bbox_width,bbox_height", "Roi.X1,Roi.Y1,Roi.X2,Roi.Y2"],
)
def test_boxes_are_refused_unless_the_labels_are_named(read, box):
    rows = "1.jpg", f"filename,class,{box}", "1.jpg,nut,0,0,2,2"
    with pytest.raises(ValueError, match="table of boxes.*--label-column"):
        read(*rows)
    assert read(*rows, label_column="class") == {"1.jpg": "nut"}


def test_a_sample_submission_is_not_the_truth(read):
    with pytest.raises(ValueError, match="sample submission"):
        read("1.jpg|2.jpg", "id,label", "1,0", "2,1", name="sampleSubmission.csv")


def test_captions_are_not_guessed_to_be_classes(read):
    rows = [f"{i}.jpg,photo number {i}" for i in range(11)]
    with pytest.raises(ValueError, match="same label.*--label-column"):
        read("|".join(f"{i}.jpg" for i in range(11)), "file,text", *rows)


@pytest.mark.parametrize("heading", ["RelativePath", "Folder name", "station"])
def test_the_folder_may_have_a_column_of_its_own(read, heading):
    rows = f"File,{heading},label", "1.jpg,s1\\spring,deer", "1.jpg,s2\\spring,fox"
    expected = {"s1/spring/1.jpg": "deer", "s2/spring/1.jpg": "fox"}
    assert read("|".join(expected), *rows) == expected


def test_a_row_or_the_tables_name_may_tell_the_folder(read):
    got = read("cat/1.jpg|dog/1.jpg", "file,label", "1.jpg,dog", "1.jpg,cat")
    assert got == {"dog/1.jpg": "dog", "cat/1.jpg": "cat"}
    with pytest.raises(FileNotFoundError, match="line 3.*'cat/2.jpg'"):
        read("dog/2.jpg", "folder,file,label", "cat,1.jpg,x", "cat,2.jpg,y")
    files, rows = "train_images/7.jpg|test/7.jpg|test/8.jpg", ("id,label", "7,a", "8,b")
    assert read(files, *rows, name="train.csv", on_error="skip") == {"train_images/7.jpg": "a"}


def test_a_stray_file_gets_a_note(read, notes):
    read("1.jpg|2.jpg|old/3.jpg", "id,label", "1,a", "2,b", "3,a")
    assert "'3' is 'old/3.jpg'" in notes()


def test_what_only_seems_doubtful_gets_none(read):
    rows = [
        "file,label,species_id,target",
        "1.jpg,sea lion,1,0",
        "2.jpg,lion,2,1",
        "3.jpg,lion,2,1",
    ]
    assert len(read("1.jpg|2.jpg|3.jpg", *rows, label_column="label")) == 3
    rows = ["file,target,is_male", "1.jpg,1,0", "2.jpg,0,1"]
    assert read("1.jpg|2.jpg", *rows) == {"1.jpg": "1", "2.jpg": "0"}


def test_one_hot_columns_can_be_named(read):
    rows = "file,a,b,note", "1.jpg,1,0,old", "2.jpg,0,1,new"
    assert read("1.jpg|2.jpg", *rows, label_column="a,b") == {"1.jpg": "a", "2.jpg": "b"}
    assert read("1.jpg|2.jpg", *rows, label_column="a") == {"1.jpg": "1", "2.jpg": "0"}


def test_names_that_cannot_fit_by_chance_beat_addresses_that_fit_nothing(read):
    rows = "id,image_url,label", "f3a,https://example.org/p.jpg,a"
    assert read("f3a.jpg", *rows) == {"f3a.jpg": "a"}


def test_words_for_parts_may_be_labels(read):
    rows = "file,phase", "1.jpg,development", "2.jpg,train", "3.jpg,ripe"
    assert len(set(read("1.jpg|2.jpg|3.jpg", *rows, label_column="phase").values())) == 3
    assert read("1.jpg", "file,phase", "1.jpg,development") == {"1.jpg": "development"}


def test_numbers_beside_an_id_are_labels_even_if_they_fit_files(read):
    assert read("1.jpg|2.jpg", "id,breed", "1,2", "2,1") == {"1.jpg": "2", "2.jpg": "1"}
    with pytest.raises(ValueError, match="file_column="):
        read("1.jpg", "id,scan,breed", "1,2,a", "2,1,b", label_column="breed")


def test_a_header_may_be_a_files_name(read):
    assert read("1.jpg|image.jpg", "image,kind", "1,a") == {"1.jpg": "a"}


def test_lists_with_spaces_numbers_and_patterns(read):
    files = "my pets/1.jpg|my pets/2.jpg"
    got = read(files, "my pets/1.jpg sea lion", "my pets/2.jpg cat", name="t.txt")
    assert list(got.values()) == ["sea lion", "cat"]
    got = read(files, "my pets/1.jpg tench, Tinca tinca", "my pets/2.jpg hen, fowl")
    assert list(got.values()) == ["tench, Tinca tinca", "hen, fowl"]
    got = read(files, "my pets/1.jpg sea lion train", "my pets/2.jpg cat test")
    assert list(got.values()) == ["sea lion"]
    got = read(files, "my pets/1.jpg 7 0", "my pets/2.jpg 8 1", label_column="1")
    assert list(got.values()) == ["7", "8"]
    assert list(read(files, *files.split("|"), label_pattern=r"(\d)\.").values()) == ["1", "2"]
    with pytest.raises(ValueError, match="not both"):
        read(files, "", label_pattern="(a)", label_column=1)
    with pytest.raises(ValueError, match="must name one of"):
        read(files, "file,kind", "1,a", label_column="label")


def test_json_lines(read):
    records = [{"file_name": "1.jpg", "label": 3, "box": [1, 2]}, {"label": [4], "file_name": "2"}]
    lines = [json.dumps(record) for record in records]
    assert read("1.jpg|2.jpg", *lines, name="m.jsonl") == {"1.jpg": "3", "2.jpg": "4"}
    for line, message in [
        ('{"file_name": "2.jpg", "label": null}', "line 2: the label is empty"),
        ('{"file_name": "2.jpg", "label": NaN}', "line 2: the label is empty"),
        ("{", "line 2: this is not JSON"),
        ("[1]", "line 2: expected an object"),
    ]:
        with pytest.raises(ValueError, match=message):
            read("1.jpg", lines[0], line, name="m.jsonl")


@pytest.mark.parametrize("seed", range(12))
def test_whatever_pandas_writes_is_read_back(tmp_path, seed):
    rng = random.Random(seed)
    numbers = rng.sample(range(1, 13), 12)
    files = [f"{rng.choice(['a', 'b c'])}/{number:03}.png" for number in numbers]
    touch(tmp_path, *files)
    labels = [rng.choice(["1", "2", "Möwe", 'a, "b"', "β"]) for _ in files]
    names = rng.choice([files, numbers, ["D:\\x\\" + name.replace("/", "\\") for name in files]])
    columns = [("id", range(1, 13)), ("image", names), ("label", labels), ("size", [0.5] * 12)]
    pd.DataFrame(dict(rng.sample(columns, 4))).to_csv(
        tmp_path / "t.csv",
        sep=rng.choice(",;\t"),
        decimal=rng.choice(".,"),
        index=rng.random() < 0.5,
        quoting=rng.choice([0, 1, 2]),
        encoding=rng.choice(["utf-8", "utf-8-sig", "utf-16"]),
        lineterminator=rng.choice(["\n", "\r\n"]),
    )
    assert pairs(load_image_table(tmp_path / "t.csv"), tmp_path) == dict(
        zip(files, labels, strict=True)
    )


@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize("last", ["3.jpg,c,small", '3.jpg,c,5"'])
def test_an_open_quote_in_a_note_swallows_no_row(read, separator, last):
    rows = ["file,label,note", '1.jpg,a,"big', "2.jpg,b,", last]
    with pytest.raises(ValueError, match="line 2.*'2.jpg'.*quote"):
        read("1.jpg|2.jpg|3.jpg", *(row.replace(",", separator) for row in rows))


def test_a_note_may_span_lines(read):
    rows = "file,label,note", '1.jpg,a,"like', '2.jpg, but, well, blurred"', "2.jpg,b,"
    assert read("1.jpg|2.jpg", *rows) == {"1.jpg": "a", "2.jpg": "b"}


def test_a_heading_may_be_a_label_too(read):
    got = read("1.jpg|2.jpg", "scan,tumor", "1.jpg,tumor", "2.jpg,normal")
    assert got == {"1.jpg": "tumor", "2.jpg": "normal"}


@pytest.mark.parametrize("first", ["3.jgp,rare", "scans/3,rare", "img3,a"])
def test_a_misspelt_first_row_is_no_header(read, first):
    with pytest.raises(FileNotFoundError, match="line 1"):
        read("1.jpg|2.jpg|3.jpg", first, "1.jpg,a", "2.jpg,b")


def test_another_parts_folder_is_not_searched(read, tmp_path):
    with pytest.raises(FileNotFoundError, match="test/cat/1.jpg"):
        read("train/cat/1.jpg", "file,label", "test/cat/1.jpg,a", image_folder=tmp_path / "train")


def test_the_only_column_of_files_may_be_named_mask(read):
    assert read("1.jpg", "mask_photo,label", "1.jpg,worn") == {"1.jpg": "worn"}


@pytest.mark.parametrize(
    "text", ["name,a|#2,a|1,b", "file;label;note|#2;a;see x.jpg, y|1;b;", "1 b|#2 a"]
)
def test_names_without_an_extension_beside_odd_cells(read, text):
    assert read("1.jpg|#2.jpg", *text.split("|")) == {"#2.jpg": "a", "1.jpg": "b"}
