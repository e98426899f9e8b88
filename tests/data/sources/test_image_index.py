from pathlib import Path

from medcap.contracts import ImageRef
from medcap.data.discovery import Entry
from medcap.data.sources.image_index import ImageIndex


def test_names_that_repeat_for_every_patient_are_found_in_linear_time():
    reads = []

    class Counted(Entry):
        @property
        def relative(self):
            reads.append(self[0])
            return self[0]

    names = [f"patient{number}/study1/view1.png" for number in range(300)]
    index = ImageIndex([Counted(f"files/{name}", ImageRef(name)) for name in names], Path())
    assert [index.find(name) for name in names] == [ImageRef(name) for name in names]
    assert len(reads) < 10 * len(names)
