"""`textattack-detect allow`."""

import argparse

from textattack_detect._console import notice, printable
from textattack_detect._errors import DetectError
from textattack_detect._io.datasets import texts_of
from textattack_detect._io.storage import expanded
from textattack_detect._monitor import saving
from textattack_detect._monitor.loading import require_monitor
from textattack_detect._text import fields
from textattack_detect._text.allow_list import AllowList


def run(arguments: argparse.Namespace) -> None:
    require_monitor(arguments.monitor)
    folder = expanded(arguments.monitor)
    texts = texts_of(arguments.file, text_columns=arguments.text_columns) if arguments.file else []
    typed = [*arguments.words, *(part for text in texts for part in fields(text))]
    given = AllowList.of(entry for line in typed for entry in line.split(","))
    if not given.entries:
        if typed or arguments.remove:
            raise DetectError("name at least one word, or give --file.")
        for entry in saving.stored_list(folder).entries:
            print(printable(entry))
        return

    def change(own: AllowList) -> AllowList:
        return own.without(given) if arguments.remove else own.of(own.entries + given.entries)

    count = len(saving.change_list(folder, change).entries)
    notice(f"entries on the allow-list: {count:,}. A running program must load the monitor again.")
