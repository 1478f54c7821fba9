"""Tables as programs, spreadsheets and people save them."""

import hashlib
import warnings

import numpy as np
import pandas as pd

from repdiff import InputError
from repdiff.readers.opening import open_input

RNG = np.random.default_rng(0)
A = RNG.normal(size=(300, 3))
B = A[:, :2] + RNG.normal(size=(300, 2))
IDS, ORDER = [f"img_{i}.png" for i in range(300)], RNG.permutation(300)
CLASSES = (A[:, 0] > 0).astype(int) + (A[:, 1] > 0)
WORDS = np.array(["cat", "great dane", "éléphant"])[CLASSES]
PLAIN = pd.DataFrame(A)
NAMED = pd.DataFrame(A, columns=["f0", "f1", "f2"])
WITH_IDS = NAMED.set_axis(pd.Index(IDS, name="id"))
CLEAN = NAMED.to_csv(index=False)
BARE = PLAIN.to_csv(index=False, header=False)


def with_line(text, number, line):
    lines = text.splitlines()
    return "\n".join([*lines[: number - 1], line, *lines[number - 1 :]])


SAME = {
    "no header": BARE,
    "pandas' header": PLAIN.to_csv(index=False),
    "pandas' header and index": PLAIN.to_csv(),
    "an index and no header": PLAIN.to_csv(header=False),
    "a shuffled index and no header": PLAIN.set_axis(ORDER).to_csv(header=False),
    "an index saved twice": NAMED.reset_index(names="Unnamed: 0").to_csv(),
    "ids": WITH_IDS.to_csv(),
    "ids last": NAMED.assign(Sample_ID=ORDER + 1000).to_csv(index=False),
    "ids and an index": WITH_IDS.reset_index().to_csv(),
    "ids and no header": WITH_IDS.to_csv(header=False),
    "ids under another name": PLAIN.set_axis(pd.Index(IDS, name="photo")).to_csv(),
    "R's row names": NAMED.set_axis(range(1, 301)).to_csv(sep=" ", index_label=False),
    "tabs": WITH_IDS.to_csv(sep="\t"),
    "semicolons and decimal commas": WITH_IDS.to_csv(sep=";", decimal=","),
    "decimal commas and no header": PLAIN.to_csv(sep=";", decimal=",", header=False, index=False),
    "quoted decimal commas": NAMED.to_csv(decimal=",", index=False),
    "a BOM and CRLF": "\ufeff" + BARE.replace("\n", "\r\n"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n") + ",,\n  \n",
    "a title": "Features of layer 3\n" + CLEAN,
    "a padded title": "Features of layer 3,,\n,,\n" + CLEAN,
    "a title and no header": "Features, layer 3\n\n" + BARE,
    "a title above pandas' header": "Features\n" + PLAIN.to_csv(),
    "a separator line": "sep=;\n" + NAMED.to_csv(sep=";", index=False),
    "NumPy's header and spaces": "# f0 f1 f2\n" + BARE.replace(",", " "),
    "a separator after each line": CLEAN.replace("\n", ",\n"),
    "a separator after pandas' header": PLAIN.to_csv(index=False).replace("\n", ",\n"),
    "spaces after separators": WITH_IDS.to_csv().replace(",", ", "),
    "group names above the header": "Sample,Layer 3,,\n" + WITH_IDS.to_csv(),
    "export details": "Model,resnet,\nDate,today,\n\n" + CLEAN,
    "long hashes and no header": PLAIN.set_axis(ORDER + 2**62).to_csv(header=False),
    "a code fence": f"```csv\n{CLEAN}```\n",
    "typographic minus signs": CLEAN.replace("-", "−"),
}


REFUSED = {
    "line 5, column 'f1', is empty": with_line(CLEAN, 5, "1.5,,2.5"),
    "line 280, column 'f2', holds 'inf'": with_line(CLEAN, 280, "1.5,2.5,inf"),
    "line 2, column 'f0', holds 'mm'": with_line(CLEAN, 2, "mm,mm,mm"),
    "line 1, column '1', holds 'n/a'": "0.5,n/a,0.5\n" + BARE,
    "line 9, column 'f0', holds '1,234.5'": with_line(CLEAN, 9, '"1,234.5",1.5,1.5'),
    "line 9, column 'f0', holds '1_2'": with_line(CLEAN, 9, "1_2,1.5,1.5"),
    "line 301, has 2 cell": CLEAN[: CLEAN.rindex(",")],
    "line 1, has 2 cell": "0.5,0.25\n" + BARE,
    "line 1, has 4 cell": "0,1,2,3\n" + BARE,
    "row of 'Total'": WITH_IDS.to_csv() + "Total,1.5,2.5,3.5\n",
    "repeats the sample id 'img_3.png'": WITH_IDS.to_csv() + "img_3.png,1.5,2.5,3.5\n",
    "header, but no rows": "f0,f1\n",
}


SMALL = np.array([[0, 1], [1, 1], [1, 0], [0, 1]])
AMBIGUOUS = [
    (NAMED.assign(label=CLASSES).to_csv(), "-label", A),
    (NAMED.assign(animal=WORDS).to_csv(), "-animal", A),
    (NAMED.assign(trial=3 * ORDER).to_csv(index=False), "id=trial", A),
    (PLAIN.set_axis(3 * ORDER).to_csv(header=False), "id=0", A),
    (NAMED.assign(path=IDS, name=IDS).to_csv(index=False), "id=name", A),
    ("0,0,1,2\n" + WITH_IDS.to_csv(header=False), "header=yes", A),
    ("0\n3\n1\n3\n", "header=yes", [[3], [1], [3]]),
    ("17,42,99\n" + BARE, "header=yes", A),
    (pd.DataFrame(SMALL).to_csv(index=False), "header=yes", SMALL),
    ("1,5\n-0,25\n1,75\n", "decimal=comma", [[1.5], [-0.25], [1.75]]),
    ("a;b\n1,500;2,250\n3,125;1,000\n", "decimal=comma", [[1.5, 2.25], [3.125, 1]]),
]


def lines(form, top="", count=12):
    """Rows in which i counts, k is a class, w is that class as a word, and x and y are numbers."""
    rows = zip(range(count), CLASSES, WORDS, A[:, 0].round(5), A[:, 1].round(5), strict=False)
    return top + "".join(form.format(i=i, k=k, w=w, x=x, y=y) + "\n" for i, k, w, x, y in rows)


# Files on which parsers differ.
ODD = {
    "words with spaces": lines("{w} of {w}"),
    "words with commas, quoted": lines('"{w}, tame"', "label\n"),
    "words with commas": lines("img{i};{w}, tame, old", "id;label\n"),
    "words with apostrophes": lines("img{i},'{w}' d'Asie", "id,label\n"),
    "a cell of two lines": lines('img{i},"{w}\nand more",{x}', "id,label,x\n"),
    "a quote within a cell": lines('img{i},{k}" disc', "id,label\n"),
    "an open quote": lines("{x},{y}", "a,b\n") + '"0.5,0.25\n0.5,0.25\n',
    "backslashes": lines("a\\img{i}\\,{x}", "id,x\n"),
    "a class named None": lines("img{i},{w}", "id,label\n").replace("cat", "None"),
    "a class named NA": lines("img{i},{w}", "id,label\n").replace("cat", "NA"),
    "classes of digits and letters": lines("{k}", "label\n", 250) + "2b\n2b\n",
    "classes written as floats": lines("img{i},{k}.0", "id,label\n"),
    "classes with zeros in front": lines("img{i},0{k}", "id,label\n"),
    "ids with zeros in front": lines("00{i},{x}", "id,x\n"),
    "ids like numbers": lines("{i}e3,{x}", "id,x\n"),
    "ids beyond 64 bits": lines("9999999999999999999{i},{x}", "id,x\n"),
    "ids with spaces": lines("my img {i}.png,{x}", "id,x\n"),
    "truths": lines("{x},{k}", "x,on\n").replace(",0\n", ",False\n").replace(",1\n", ",TRUE\n"),
    "exponents": lines("{x}e-300,+{k}.5E+20,.{i}5", "a,b,c\n"),
    "a number too large": lines("{x},{y}", "a,b\n") + "1e999,0.5\n",
    "bars": lines("{x}|{y}", "a|b\n"),
    "aligned columns": lines("  {x:10}  {y:10} "),
    "one row": "0.5,1.5,2.5\n",
    "one column": lines("{x}"),
    "one column of decimal commas": lines("{x}", "x\n").replace(".", ","),
    "decimal commas among tabs": lines("{x}\t{y}\t{x}").replace(".", ","),
    "decimal commas in two columns": lines("{x};{y}").replace(".", ",").replace("-", ""),
    "a point among decimal commas": lines("{x};{y}", "a;b\n").replace(".", ",") + "1.250;0,5\n",
    "word vectors": lines("w{i} {x} {y}"),
    "every cell quoted": lines('"{x}","{y}"', '"a","b"\n'),
    "carriage returns alone": lines("{x},{y}", "a,b\n").replace("\n", "\r"),
    "one name twice": lines("{x},{y}", "a,a\n"),
    "a NUL within a number": lines("{x},{y}", "a,b\n") + "1.\x005,0.5\n",
    "a late short row of text": lines("{x},{y},{w}", "a,b,note\n", 250) + "0.5,0.5\n",
    "a late long row": lines("{x},{y}", "a,b\n", 250) + "0.5,0.5,0.5\n",
    "a long first row": lines("{x},{y}", "a,b\n0.5,0.5,0.5\n"),
    "a late row with empty cells to spare": lines("{x},{y}", "a,b\n", 250) + "0.5,0.5,,\n",
    "a late blank row": lines("{x},{y}", "a,b\n", 250) + ',\n"",""\n0.5,0.5\n',
    "a late header": lines("{x},{y}", "a,b\n", 250) + lines("{x},{y}", "a,b\n"),
}
TEXTS = SAME | REFUSED | ODD | {f"doubt {n}": text for n, (text, *_) in enumerate(AMBIGUOUS)}


def outcome(path, role):
    """A digest of all that later steps take from the table, unless it is refused."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            source = open_input(path, "a", role)
        except InputError:
            return "refused"
    found = [source.values.tolist(), source.columns, source.coded, source.eps, len(caught)]
    found += [source.first_number is not None, source.first_number or 0]
    found += [source.ids is None or source.ids.tolist()]
    found += [source.noise is None or [f"{each:.6g}" for each in source.noise]]
    return hashlib.sha256(repr(found).encode()).hexdigest()[:12]
